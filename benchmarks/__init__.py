"""Timings and long simulations. Run each in a clone, as `python -m benchmarks.NAME`."""
