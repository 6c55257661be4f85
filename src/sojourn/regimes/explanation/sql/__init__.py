"""A rule tree in SQL: how a `dialect` quotes and reads cells, their `sources`, and the `statements`."""
