"""The commands that learn, apply, evaluate and explain regimes."""
