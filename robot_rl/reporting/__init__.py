"""What a person reads: the report, videos, progress bars, statistics, curves and Rerun's recordings."""
