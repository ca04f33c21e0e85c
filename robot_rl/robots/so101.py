"""The SO-101 as LeRobot presents it, which is what its twin and the recipe `so101` have in common."""

from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel

RATE_HZ = 30.0
TRAVEL = {
    "shoulder_pan": 110.0,
    "shoulder_lift": 100.0,
    "elbow_flex": 96.0,
    "wrist_flex": 95.0,
    "wrist_roll": 157.0,
}
"""Degrees to either side of the middle, within the URDF's limits."""
JOINTS = (*TRAVEL, "gripper")
PIXELS = (128, 96)
INSTRUCTION = "put the cube in the bowl"
_MAX_STEP = 10.0


def so101_spec(pixels: tuple[int, int] = PIXELS) -> RobotSpec:
    """The state is the measured joints, and an action is their goals. `pixels` is a width and a height."""
    state = [StateChannel(name, "deg", -travel, travel) for name, travel in TRAVEL.items()]
    state.append(StateChannel("gripper", "% of travel", 0.0, 100.0))
    actions = [
        ActionChannel(c.name, c.unit, c.low, c.high, "absolute", c.name, max_step=_MAX_STEP) for c in state
    ]
    cameras = Camera("front", *pixels), Camera("wrist", *pixels)
    return RobotSpec("so101_follower", RATE_HZ, "joint", tuple(state), tuple(actions), cameras)
