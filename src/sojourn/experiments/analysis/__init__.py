"""The experiment as of a moment: its status, its exports and its data for learning a regime."""
