"""The people of a simulated experiment: assumed, or replayed from a trial or a published figure."""
