"""Simulated trials with a known truth, on which any regime can be played."""
