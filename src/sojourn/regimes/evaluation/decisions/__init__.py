"""What an evaluation's scores say beyond its tables: who gains, what a budget buys, which regimes differ."""
