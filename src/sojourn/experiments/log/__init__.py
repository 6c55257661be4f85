"""The log in memory: the state that its entries add up to, kept level with the database."""
