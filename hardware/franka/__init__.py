"""A real Franka: what its drivers share, and those that go through franky."""
