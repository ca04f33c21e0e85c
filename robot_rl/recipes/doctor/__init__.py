"""Checks before a run. Nothing here commands or resets the robot. docs/doctor.md lists them."""

from robot_rl.recipes.doctor.checks import Check, Diagnosis
from robot_rl.recipes.doctor.examination import doctor

__all__ = ["Check", "Diagnosis", "doctor"]
