"""Experiments with a goal: their regret, error rates, boundary, planning and speed."""
