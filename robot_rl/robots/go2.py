"""The Unitree Go2 as a simulator, a driver and a bundle all know it. Limits are from Unitree's URDF."""

import numpy as np

from robot_rl.core.spec import ActionChannel, RobotSpec, StateChannel

LEGS = ("FL", "FR", "RL", "RR")
JOINTS = tuple(f"{leg}_{part}" for leg in LEGS for part in ("hip", "thigh", "calf"))
"""The model's order. The robot's own messages have right before left."""
RATE_HZ = 50.0
STIFFNESS, DAMPING = 20.0, 0.5
"""Of each motor's own position loop, in N m a radian and N m s a radian."""
STAND = np.array([0.1, 0.8, -1.5, -0.1, 0.8, -1.5, 0.1, 1.0, -1.5, -0.1, 1.0, -1.5], np.float32)
"""Joint targets, which the robot's weight bends it away from."""
MAX_COMMAND = np.array([1.0, 0.5, 1.0], np.float32)
"""Forward and leftward in metres a second, and the turn in radians a second."""
FALLEN = 1.0
"""The tilt, in radians, at which an episode ends."""

_BELOW, _ABOVE = np.tile([0.5, 0.9, 1.0], 4), np.tile([0.5, 0.9, 0.65], 4)
_TARGETS = [
    (name, round(float(stand - below), 2), round(float(stand + above), 2))
    for name, stand, below, above in zip(JOINTS, STAND, _BELOW, _ABOVE, strict=True)
]
_GROUPS = {
    "position": [StateChannel(name, "rad", low, high) for name, low, high in _TARGETS],
    "speed": [StateChannel(f"{name}_speed", "rad/s", -10.0, 10.0) for name in JOINTS],
    "torque": [StateChannel(f"{name}_torque", "N m", -15.0, 15.0) for name in JOINTS],
    "setpoint": [StateChannel(f"{name}_setpoint", "rad", low, high) for name, low, high in _TARGETS],
    "gyro": [StateChannel(f"gyro_{axis}", "rad/s", -2.0, 2.0) for axis in "xyz"],
    "gravity": [
        StateChannel("gravity_x", "1", -0.3, 0.3),
        StateChannel("gravity_y", "1", -0.3, 0.3),
        StateChannel("gravity_z", "1", -2.0, 0.0),
    ],
    "velocity": [StateChannel(f"velocity_{axis}", "m/s", -1.0, 1.0) for axis in "xyz"],
    "command": [
        StateChannel("command_x", "m/s", -1.0, 1.0),
        StateChannel("command_y", "m/s", -1.0, 1.0),
        StateChannel("command_turn", "rad/s", -1.0, 1.0),
    ],
    "gait": [StateChannel(f"gait_{part}", "1", -1.0, 1.0) for part in ("sin", "cos")],
}
_ENDS = np.cumsum([len(group) for group in _GROUPS.values()]).tolist()
COLUMNS = {
    name: slice(end - len(group), end) for (name, group), end in zip(_GROUPS.items(), _ENDS, strict=True)
}
"""Where each group of channels lies in the state. Vectors are in the base's frame: x forward, z up."""

SPEC = RobotSpec(
    name="unitree_go2",
    rate_hz=RATE_HZ,
    frame="base",
    state=tuple(channel for group in _GROUPS.values() for channel in group),
    # A target is where a soft spring rests, and catching a fall takes all of its range at once.
    action=tuple(
        ActionChannel(name, "rad", low, high, "absolute", name, f"{name}_setpoint", 0.7, high - low)
        for name, low, high in _TARGETS
    ),
    cameras=(),
)
POLICY_INPUTS = tuple(
    channel.name for name, group in _GROUPS.items() if name not in ("torque", "velocity") for channel in group
)
"""Without the two estimates, whose errors on a real robot no simulator here can vouch for."""
