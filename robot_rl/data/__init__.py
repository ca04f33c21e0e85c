"""What is kept on disk: bundles, episode stores and run folders."""
