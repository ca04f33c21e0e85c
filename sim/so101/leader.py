"""A leader arm in a scripted hand, which turns the expert's aims into smooth joint goals."""

import mujoco
import numpy as np

from robot_rl.core.types import Array
from robot_rl.robots.so101 import RATE_HZ
from robot_rl.sim.so101.expert import aim
from robot_rl.sim.so101.model import STIFFNESS, TOOL, from_radians
from robot_rl.sim.so101.robot import HOME, SimSO101
from robot_rl.sim.so101.task import Truth

_SPEED, _TURN_SPEED, _TRIGGER_SPEED = 0.16 / RATE_HZ, np.radians(70) / RATE_HZ, 100 / RATE_HZ
"""The most in a tick: metres of the tool, radians of any joint, and the gripper's units."""
_GAIN, _INERTIA = 0.18, 0.55
"""The share of the way that the hand means to go in a tick, and the share of its speed that it keeps."""
_TREMOR, _MISJUDGED, _PACE = 0.0003, 0.0015, 0.15
"""Metres a tick; metres, for a whole episode; and a share of the speed, also for an episode."""
_PITCH = np.array([0, 1, 1, 1, 0])
_YAW = np.array([-1, 0, 0, 0, 1])
"""How the joints add up to the tool's pitch below the horizon, and to its yaw when it points down."""
_ARM_WEIGHT = 0.05
"""Metres that count as much as a radian."""


class Leader:
    """One episode of a hand on the leader. `noise` scales its tremor, misjudgement and uneven pace."""

    def __init__(self, robot: SimSO101, rng: np.random.Generator, noise: float) -> None:
        self._robot, self._rng, self._noise = robot, rng, noise
        self._model, self._data = robot.model, mujoco.MjData(robot.model)
        self._low, self._high = np.array([(c.low, c.high) for c in robot.spec.action]).T
        self._misjudged = rng.normal(0, noise * _MISJUDGED, 3) * (1, 1, 0.5)
        self._pace = np.exp(noise * rng.uniform(-_PACE, _PACE))
        self._tremor: Array = np.zeros(3)
        self._velocity: Array = np.zeros(6)

    def let_go(self) -> None:
        self._velocity = np.zeros(6)

    def lead(self, seen: Truth) -> Array:
        """The next goals, in LeRobot's units. They go on from the follower's last, whoever gave those."""
        follower = self._robot.data
        goals = from_radians(follower.ctrl)
        # A person watches the follower, and so allows for its sag.
        angles = follower.ctrl[:5] - follower.qfrc_bias[:5] / STIFFNESS
        tool, jacobian = self._kinematics(angles)
        wanted = aim(seen, tool, goals[5])

        self._tremor = 0.9 * self._tremor + 0.44 * self._rng.normal(0, self._noise * _TREMOR, 3)
        move = _at_most(_GAIN * (wanted.place + self._misjudged - tool), _SPEED * self._pace) + self._tremor
        tilt = _pitch(tool) - _PITCH @ angles
        turn = 0.0 if wanted.yaw is None else wanted.yaw + np.radians(HOME[4]) - _YAW @ angles
        rows = np.vstack([jacobian, _ARM_WEIGHT * _PITCH, _ARM_WEIGHT * np.eye(5)[4]])
        error = np.array([*move, *(_ARM_WEIGHT * _GAIN / 2 * np.array([tilt, turn]))])
        step = np.linalg.solve(rows.T @ rows + 1e-5 * np.eye(5), rows.T @ error)
        step = np.degrees(_at_most(step, _TURN_SPEED * self._pace, np.inf))
        squeeze = np.clip(0.4 * (wanted.opening - goals[5]), -_TRIGGER_SPEED, _TRIGGER_SPEED)

        self._velocity = _INERTIA * self._velocity + (1 - _INERTIA) * np.append(step, squeeze)
        return np.clip(goals + self._velocity, self._low, self._high).astype(np.float32)

    def _kinematics(self, angles: Array) -> tuple[Array, Array]:
        """The tool's position, and its 3 × 5 Jacobian."""
        model, data, jacobian = self._model, self._data, np.zeros((3, self._model.nv))
        data.qpos[:5] = angles
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacSite(model, data, jacobian, None, data.site(TOOL).id)
        return data.site(TOOL).xpos.copy(), jacobian[:, :5]


def _pitch(tool: Array) -> float:
    """The arm can point straight down only near the table and near its base."""
    far = max(0.0, float(np.linalg.norm(tool[:2])) - 0.26)
    return float(np.radians(90 - 250 * (max(0.0, tool[2]) + far)))


def _at_most(vector: Array, limit: float, order: float = 2) -> Array:
    return vector * limit / max(limit, float(np.linalg.norm(vector, order)))
