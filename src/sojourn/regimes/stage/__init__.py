"""What every method needs of one stage: its risk set, censoring, propensity and composed curve."""
