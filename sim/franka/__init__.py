"""The simulated Franka: its model, its cell, and one or many of them as robots."""

from robot_rl.sim.franka.robot import SimFranka

__all__ = ["SimFranka"]
