"""The learning algorithms, with no I/O."""
