"""The process that stores ticks, labels them and trains the residual."""
