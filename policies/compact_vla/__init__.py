"""A VLA that is small enough to train on a CPU."""
