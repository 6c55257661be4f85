"""What can be added to the log, and when it is refused. Everything here runs within `Replica.change`."""
