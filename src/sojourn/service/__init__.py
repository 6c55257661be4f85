"""The HTTP service of a live experiment."""
