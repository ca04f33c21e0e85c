"""Simulated robots, their tasks, and scripted experts and operators."""
