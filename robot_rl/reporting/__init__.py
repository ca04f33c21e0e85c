"""What a person reads: the report, videos, progress bars, statistics and TensorBoard's curves."""
