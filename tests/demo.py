"""The bundle of `robot-rl demo`, whose practice takes too long for a test."""

from pathlib import Path

from robot_rl.data.bundle import Bundle
from robot_rl.recipes.schema import find_bundle


def save_demo_bundle(folder):
    """`demo_parts` has the residual and the reward model of one run of the demo. The rest is shipped."""
    shipped, learned = find_bundle("shipped:pick"), Bundle.load(Path(__file__).with_name("demo_parts"))
    Bundle(shipped.spec, {**shipped.parts, **learned.parts}).save(folder)
    return str(folder)
