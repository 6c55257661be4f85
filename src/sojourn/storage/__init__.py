"""What is kept on disk: saved regimes and experiment databases."""
