"""A real robot's cameras: their settings, their sources and the threads that read them."""
