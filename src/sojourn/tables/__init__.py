"""From a file or a frame to typed columns: numbers, labels, ids, dates and event codes."""
