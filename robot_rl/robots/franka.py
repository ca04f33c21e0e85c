"""Which of the Franka's motions a task commands, and the robot spec that follows from that."""

from dataclasses import dataclass

from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel

PIXELS = 64
_POSITION = {"x": (0.3, 0.7), "y": (-0.2, 0.2), "z": (0.0, 0.25)}


@dataclass(frozen=True)
class Controls:
    """A Franka's action space: how far it may move and turn in a tick, and whether it can grip."""

    speed: float
    """Metres a tick, on each axis."""
    turn_speed: float = 0.0
    """Radians a tick, on each axis. At 0 the tool points down and there are no such actions."""
    grip: float | None = None
    """A width that the gripper keeps, in metres. With one, there is no gripper action."""
    rate_hz: float = 10.0

    def spec(self) -> RobotSpec:
        """The state is each action's measured value, then each action's setpoint."""
        axes = [(StateChannel(name, "m", *limits), self.speed) for name, limits in _POSITION.items()]
        if self.turn_speed:
            axes += [(StateChannel(name, "rad", -0.5, 0.5), self.turn_speed) for name in ("rx", "ry", "rz")]
        measured = [axis for axis, _ in axes]
        arm_lag, gripper_lag = (lag ** (10 / self.rate_hz) for lag in (0.1, 0.35))
        actions = [
            ActionChannel(f"d{a.name}", a.unit, -step, step, "delta", a.name, f"{a.name}_setpoint", arm_lag)
            for a, step in axes
        ]
        if self.grip is None:
            measured.append(StateChannel("gripper", "m", 0.0, 0.08))
            actions.append(
                ActionChannel(
                    "gripper", "m", 0.0, 0.08, "absolute", "gripper", "gripper_setpoint", gripper_lag
                )
            )
        setpoints = [StateChannel(f"{c.name}_setpoint", c.unit, c.low, c.high) for c in measured]
        cameras = Camera("front", PIXELS, PIXELS), Camera("wrist", PIXELS, PIXELS)
        state = (*measured, *setpoints)
        return RobotSpec("franka_panda", self.rate_hz, "panda_link0", state, (*actions,), cameras)
