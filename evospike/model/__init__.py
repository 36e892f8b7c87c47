"""What a network is: neurons, and groups and links over a parameter space."""
