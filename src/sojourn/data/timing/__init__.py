"""When stages begin and end, what had been measured by then, and decisions at a regular interval."""
