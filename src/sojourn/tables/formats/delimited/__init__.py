"""Text files whose cells are set apart by commas, semicolons, tabs, bars or spaces.

The text flows through these modules a piece at a time: `records` finds where rows end, `body` keeps the rows
of the table, and `parsing` has pandas read the wanted columns. `file` joins them.
"""
