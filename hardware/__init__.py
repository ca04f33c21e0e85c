"""The place for drivers of physical robots. There are none yet."""
