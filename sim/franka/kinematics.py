"""Damped least-squares inverse kinematics of the Panda, for one arm or a row of them."""

import mujoco
import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

from robot_rl.core.types import Array
from robot_rl.sim.franka.model import ARM_JOINTS, TOOL, TOOL_DOWN


class ArmIK:
    """Finds the joint angles that put the tool at a pose, in NumPy and for many worlds at once."""

    def __init__(self, model: mujoco.MjModel) -> None:
        """Each of the Panda's joints turns its link about the link's own z axis."""
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        bodies = [0, *(model.joint(name).bodyid[0] for name in ARM_JOINTS), model.body(TOOL).id]
        turns = Rotation.from_quat(data.xquat[bodies], scalar_first=True)
        frames = RigidTransform.from_components(data.xpos[bodies], turns)
        self._links = (frames[:-1].inv() * frames[1:]).as_matrix()
        self._range = model.jnt_range[:7].T

    def solve(self, pose: Array, guess: Array, iterations: int = 3) -> Array:
        """Joint angles q near `guess` for a tool `pose`, by damped least squares. Each iteration is

            q ← clip(q + Jᵀ (J Jᵀ + 10⁻⁴ I)⁻¹ e)

        where J is the tool's 6 × 7 Jacobian, e is the error in position and as a rotation vector, and the
        clip is to the joints' ranges. `guess` and the result are (..., 7), in radians. `pose` is (..., 6),
        in metres and radians as `tool_pose` gives it, or (..., 3) for a tool that points down.
        """
        wanted, joints = TOOL_DOWN, guess
        if pose.shape[-1] > 3:
            wanted = Rotation.from_rotvec(pose[..., 3:]).as_matrix() @ TOOL_DOWN
        for _ in range(iterations):
            frames = self._frames(joints)
            tool, axes = frames[..., 7, :3, :], frames[..., :7, :3, 2]
            levers = tool[..., None, :, 3] - frames[..., :7, :3, 3]
            effects = np.concatenate([np.cross(axes, levers), axes], -1)
            turn = Rotation.from_matrix(wanted @ tool[..., :3].mT, assume_valid=True).as_rotvec()
            error = np.concatenate([pose[..., :3] - tool[..., 3], turn], -1)
            step = effects @ np.linalg.solve(effects.mT @ effects + 1e-4 * np.eye(6), error[..., None])
            joints = np.clip(joints + step[..., 0], *self._range)
        return joints

    def _frames(self, joints: Array) -> Array:
        """Of the seven links and the tool, in the base frame."""
        frames = np.tile(self._links, (*joints.shape[:-1], 1, 1, 1))
        cos, sin = np.cos(joints)[..., None], np.sin(joints)[..., None]
        x, y = self._links[:7, :, 0], self._links[:7, :, 1]
        frames[..., :7, :, 0], frames[..., :7, :, 1] = cos * x + sin * y, cos * y - sin * x
        for link in range(1, 8):
            frames[..., link, :, :] = frames[..., link - 1, :, :] @ frames[..., link, :, :]
        return frames
