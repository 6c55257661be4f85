"""What policies estimate: from people's records to a posterior for each arm."""
