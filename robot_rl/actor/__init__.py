"""The process on the robot: a fixed-rate loop and what it is made of."""
