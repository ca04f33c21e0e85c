"""Networks that choose actions, and their imitation training."""
