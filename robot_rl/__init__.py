"""Online reinforcement learning for VLA policies. docs/extending.md lists the public names."""
