"""What simulation and hardware share about each supported robot."""
