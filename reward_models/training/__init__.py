"""The labels, batches and metrics with which reward models are trained and judged."""
