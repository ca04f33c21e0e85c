"""A Go2 is dropped, tilted and spinning: once at its stand, then once with each joint's target moved.

As a program this drops MuJoCo's, and prints its states and its feet at each tick.
"""

import json

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from robot_rl.robots.go2 import JOINTS, LEGS, RATE_HZ, STAND
from robot_rl.robots.go2_state import Go2State, Readings

TARGETS = STAND + 0.25 * np.eye(13, 12, -1, np.float32)
HEIGHT, TILT, SPIN = 0.5, {"roll": 0.1, "pitch": -0.2, "yaw": 1.0}, {"roll": -0.3, "pitch": 0.5, "yaw": 0.8}
"""The spin is about the world's axes."""
FALLING, LANDED = 5, 50


def in_mujoco(targets):
    import mujoco

    from robot_rl.sim.go2.model import build_go2

    model, senses = build_go2().compile(), Go2State()
    data, turn = mujoco.MjData(model), Rotation.from_euler("xyz", list(TILT.values()))
    base, joints = data.joint("base"), [data.joint(f"{name}_joint") for name in JOINTS]
    base.qpos = [0, 0, HEIGHT, *turn.as_quat(scalar_first=True)]
    base.qvel[3:] = turn.inv().apply(list(SPIN.values()))
    for name, joint, stand, target in zip(JOINTS, joints, STAND, targets, strict=True):
        joint.qpos, data.actuator(name).ctrl = stand, target
    for _ in range(LANDED):
        mujoco.mj_step(model, data, round(1 / (RATE_HZ * model.opt.timestep)))
        mujoco.mj_forward(model, data)
        read = [[getattr(joint, part)[0] for joint in joints] for part in ("qpos", "qvel", "qfrc_actuator")]
        rows = [torch.tensor(np.float32([row])) for row in (*read, base.qvel[3:], base.qpos[3:], targets)]
        state = senses(Readings(*rows[:5]), rows[5], torch.zeros(1, 3))[0]
        trunk = data.body("base")
        feet = (np.array([data.site(leg).xpos for leg in LEGS]) - trunk.xpos) @ trunk.xmat.reshape(3, 3)
        yield state.tolist() + feet.ravel().tolist()


if __name__ == "__main__":
    print(json.dumps([list(in_mujoco(targets)) for targets in TARGETS]))
