"""The database of a live experiment: its settings and an append-only log, in SQLite or PostgreSQL."""
