"""Reading arrivals and outcomes from calls and from tables, into one form each."""
