"""Each person's gain from treatment: its error, and the coverage of its limits."""
