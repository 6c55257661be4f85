"""Tables, labels and trajectories: everything between a file and arrays."""
