"""Learned progress and done, and the reward made from them."""
