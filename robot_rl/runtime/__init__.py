"""From a recipe to live objects and processes: the robot, the servers, subprocesses and Ray."""
