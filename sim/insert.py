"""The `insert` task: a square peg, fixed in the gripper, into a socket that is turned and tilted."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robot_rl.core.types import Array
from robot_rl.robots.franka import Controls
from robot_rl.sim.franka.model import TOOL, tool_pose
from robot_rl.sim.task import Scene, length

_PEG, _REACH = 0.012, 0.045
"""Half the peg's side, and how far it stands out from the tool's centre. Lengths are in metres."""
CLEARANCE = 0.002
"""On each side of the peg. The hole has no chamfer."""
_BLOCK, _DEPTH, _MOUTH = 0.04, 0.03, 0.045
"""Half the socket's side, the hole's depth, and the height of its mouth above the table."""
INSERTED = 0.022
_BOX = mujoco.mjtGeom.mjGEOM_BOX


@dataclass(frozen=True)
class InsertTruth:
    """Where the tool and the socket really are, for the expert and for scoring."""

    pose: Array
    """The tool's position and rotation vector."""
    mouth: Array
    """The centre of the hole's opening."""
    turn: Array
    """The socket's rotation vector, which is the one that the tool needs."""

    def tip(self, pose: Array) -> Array:
        """The peg's tip in the socket's frame, with the tool at `pose`."""
        tip = pose[..., :3] + Rotation.from_rotvec(pose[..., 3:6]).apply([0, 0, -_REACH])
        return Rotation.from_rotvec(self.turn).apply(tip - self.mouth, inverse=True)


class Insert:
    """A `Task` that needs all six axes and no gripper, with 2 mm of clearance around the peg."""

    controls = Controls(speed=0.006, turn_speed=0.04, grip=2 * _PEG)
    objects = ()
    instructions = ("insert the peg into the socket",)

    def build(self, spec: mujoco.MjSpec) -> None:
        contact = {"priority": 1, "friction": [0.3, 0.005, 0.0001], "solref": [0.01, 1.0]}
        half = (_REACH + 0.015) / 2
        spec.body(TOOL).add_geom(
            type=_BOX,
            size=[_PEG, _PEG, half],
            pos=[0, 0, _REACH - half],
            rgba=[0.1, 0.6, 0.85, 1],
            contype=0,
            **contact,
        )
        socket = spec.worldbody.add_body(name="socket", mocap=True)
        hole = _PEG + CLEARANCE
        wall, middle = (_BLOCK - hole) / 2, (_BLOCK + hole) / 2
        for side in (-1, 1):
            for size, place, colour in (
                ((wall, hole), (side * middle, 0), [0.9, 0.5, 0.1, 1]),
                ((_BLOCK, wall), (0, side * middle), [0.2, 0.65, 0.25, 1]),
            ):
                socket.add_geom(type=_BOX, size=[*size, _MOUTH / 2], pos=[*place, -_MOUTH / 2], rgba=colour)
        socket.add_geom(type=_BOX, size=[hole, hole, 0.01], pos=[0, 0, -_DEPTH - 0.01], rgba=[0, 0, 0, 1])

    def reset(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, spread: float
    ) -> tuple[str, Array]:
        data.mocap_pos[0] = [*((0.5, 0.0) + spread * rng.uniform(-0.04, 0.04, 2)), _MOUTH]
        turn = rng.uniform(-1, 1, 3) * (0.06, 0.06, 0.3)
        data.mocap_quat[0] = Rotation.from_rotvec(turn).as_quat(scalar_first=True)
        pose = (0.5, 0.0, 0.15, 0.0, 0.0, 0.0) + rng.uniform(-1, 1, 6) * (0.02, 0.02, 0.015, 0.2, 0.2, 0.2)
        return self.instructions[0], pose

    def truth(self, model: mujoco.MjModel, scene: Scene) -> InsertTruth:
        turn = Rotation.from_quat(scene.mocap_quat[..., 0, :], scalar_first=True).as_rotvec()
        return InsertTruth(tool_pose(model, scene), scene.mocap_pos[..., 0, :].copy(), turn)

    def succeeded(self, truth: InsertTruth) -> Array:
        return _inside(truth.tip(truth.pose), INSERTED)

    def blundered(self, truth: InsertTruth) -> Array:
        return np.zeros(truth.mouth.shape[:-1], bool)

    def remaining(self, truth: InsertTruth) -> Array:
        tip, amiss = truth.tip(truth.pose), _amiss(truth, truth.pose)
        lining_up = np.where(_inside(tip), 0.0, amiss + 2 * np.maximum(0.0, _height(amiss) - tip[..., 2]))
        return (np.maximum(0.0, tip[..., 2] + INSERTED) + lining_up) / self.controls.speed

    def expert(self, truth: InsertTruth, state: Array) -> Array:
        pose, setpoint = state[..., :6], state[..., 6:]
        height = np.where(_inside(truth.tip(pose)), -_DEPTH, _height(_amiss(truth, pose)))
        along = Rotation.from_rotvec(truth.turn).apply([0, 0, 1])
        goal = np.concatenate([truth.mouth + (height + _REACH)[..., None] * along, truth.turn], -1)
        limit = np.repeat([self.controls.speed, self.controls.turn_speed], 3)
        return np.clip(0.7 * (goal - setpoint), -limit, limit).astype(np.float32)

    def hints(self, truth: InsertTruth) -> Array:
        tip = Rotation.from_rotvec(truth.turn).apply(truth.tip(truth.pose))
        return np.concatenate(
            [tip / 0.04, np.tanh(tip / 0.008), (truth.turn - truth.pose[..., 3:]) / 0.2], -1
        )


def _inside(tip: Array, depth: float = 0.003) -> Array:
    return (tip[..., 2] < -depth) & (abs(tip[..., :2]).max(-1) < 2 * CLEARANCE)


def _amiss(truth: InsertTruth, pose: Array) -> Array:
    """About how far the corners of the peg's tip are from lining up with the hole."""
    return length(truth.tip(pose)[..., :2]) + _PEG * length(truth.turn - pose[..., 3:])


def _height(amiss: Array) -> Array:
    """A funnel: where the tip should be, above the mouth."""
    return np.interp(amiss, [0.001, 0.003, 0.02], [-0.012, 0.004, 0.02])
