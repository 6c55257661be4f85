"""Learning, evaluating and explaining treatment regimes from recorded data."""
