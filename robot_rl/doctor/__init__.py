"""Checks before a run. Nothing here commands or resets the robot. docs/doctor.md lists them."""

from robot_rl.doctor.checks import Check, Diagnosis
from robot_rl.doctor.examination import doctor

__all__ = ["Check", "Diagnosis", "doctor"]
