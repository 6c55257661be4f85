"""Live experiments: the bandits, run against a durable store."""
