"""The frozen VLA in a process of its own, and its client."""
