"""Typed configs, and the code that wires the parts into jobs."""
