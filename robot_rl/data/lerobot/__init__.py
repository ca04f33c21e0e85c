"""Reading and writing LeRobot datasets."""
