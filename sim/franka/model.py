"""The Franka Panda as a MuJoCo model, built from Franka's URDF in example-robot-data."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robot_rl.core.types import Array
from robot_rl.sim.task import Scene, place_of
from robot_rl.sim.urdf import load_urdf

ARM_JOINTS = [f"panda_joint{i}" for i in range(1, 8)]
FINGER_JOINTS = ["panda_finger_joint1", "panda_finger_joint2"]
FINGERS = ["panda_leftfinger", "panda_rightfinger"]
HOME = np.array([0.0, -0.1, 0.0, -2.3, 0.0, 2.2, np.pi / 4])
TOOL = "panda_hand_tcp"
TOOL_DOWN = np.diag([1.0, -1.0, -1.0])
"""The tool's orientation: pointing at the table, with the fingers closing along y."""

_STIFFNESS = [4500, 4500, 3500, 3500, 2000, 2000, 2000]


def build_panda() -> mujoco.MjSpec:
    """The arm on a table at z = 0, with joint servos, a light, and `wrist` and `front` cameras."""
    spec = load_urdf("panda_description/urdf/panda.urdf")
    spec.option.timestep = 0.005
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10

    for body in spec.bodies[1:]:
        body.gravcomp = 1
        for geom in body.geoms:
            geom.contype, geom.conaffinity = 0, 1  # The arm touches the scene, never itself.
            geom.rgba = [0.15, 0.15, 0.15, 1] if "finger" in body.name else [0.9, 0.9, 0.9, 1]
    for name, stiffness in zip(ARM_JOINTS, _STIFFNESS, strict=True):
        spec.joint(name).armature = 0.1
        servo = _add_servo(spec, name, stiffness, stiffness / 40)
        servo.dyntype = mujoco.mjtDyn.mjDYN_FILTEREXACT  # Its time constant is the world's `lag`.
        servo.dynprm[0] = 0.03
    for name in FINGER_JOINTS:
        spec.joint(name).armature = 0.1
        _add_servo(spec, name, 400, 40)

    spec.visual.headlight.ambient = [0.25, 0.25, 0.25]
    spec.visual.headlight.diffuse = [0.25, 0.25, 0.25]
    world = spec.worldbody
    world.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[2, 2, 0.1])
    world.add_light(name="lamp", type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=[0, 0, -1])
    world.add_camera(name="front", pos=[0.98, 0, 0.42], xyaxes=[0, 1, 0, -0.58, 0, 0.81], fovy=42)
    spec.body("panda_hand").add_camera(
        name="wrist", pos=[0.06, 0, 0.045], xyaxes=[0, 1, 0, 0.9, 0, 0.44], fovy=90
    )
    return spec


def _add_servo(spec: mujoco.MjSpec, joint: str, stiffness: float, damping: float) -> mujoco.MjsActuator:
    servo = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.set_to_position(kp=stiffness, kv=damping)
    return servo


def finger_width(scene: Scene) -> Array:
    return scene.qpos[..., 7:9].sum(-1)


def tool_pose(model: mujoco.MjModel, scene: Scene) -> Array:
    """The tool's position, and the rotation vector that turns it from pointing down. In the base frame."""
    # A half turn about x, taken off a quaternion, shuffles it.
    turn = scene.xquat[..., model.body(TOOL).id, [0, 3, 2, 1]] * (-1, -1, 1, 1)
    return np.concatenate([place_of(model, scene, TOOL), Rotation.from_quat(turn).as_rotvec()], -1)
