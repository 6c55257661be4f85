"""What a regime is worth on patients that it was not fitted to."""
