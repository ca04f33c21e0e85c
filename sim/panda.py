"""The Franka Panda as a MuJoCo model, built from Franka's URDF in example-robot-data."""

from importlib.metadata import distribution

import mujoco
import numpy as np

from robot_rl.core.types import Array

ARM_JOINTS = [f"panda_joint{i}" for i in range(1, 8)]
FINGER_JOINTS = ["panda_finger_joint1", "panda_finger_joint2"]
HOME = np.array([0.0, -0.1, 0.0, -2.3, 0.0, 2.2, np.pi / 4])
TOOL = "panda_hand_tcp"
TOOL_DOWN = np.array([0.0, 1.0, 0.0, 0.0])
"""The tool's orientation, wxyz: pointing at the table, with the fingers closing along y."""

_STIFFNESS = [4500, 4500, 3500, 3500, 2000, 2000, 2000]


def build_panda() -> mujoco.MjSpec:
    """The arm on a table at z = 0, with joint servos, a light, and `wrist` and `front` cameras."""
    share = distribution("example-robot-data").locate_file("cmeel.prefix/share")
    urdf = (share / "example-robot-data/robots/panda_description/urdf/panda.urdf").read_text()
    options = '<mujoco><compiler discardvisual="true" fusestatic="false" strippath="false"/></mujoco>'
    urdf = urdf.replace("package://", f"{share}/").replace("</robot>", f"{options}</robot>")
    spec = mujoco.MjSpec.from_string(urdf)
    spec.compiler.discardvisual = False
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


def tool_pose(data: mujoco.MjData) -> Array:
    """The tool's position, and the rotation vector that turns it from pointing down. In the base frame."""
    tool, turn, vector = data.body(TOOL), np.zeros(4), np.zeros(3)
    mujoco.mju_mulQuat(turn, tool.xquat, -TOOL_DOWN)  # A half turn's inverse is its negative.
    mujoco.mju_quat2Vel(vector, turn, 1.0)
    return np.concatenate([tool.xpos, vector])


class ArmIK:
    """Damped least-squares inverse kinematics."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        self._tool = model.body(TOOL).id
        self._range = model.jnt_range[:7].T

    def solve(self, pose: Array, guess: Array, iterations: int = 3) -> Array:
        """Joint angles near `guess` for a `pose` as in `tool_pose`. A position alone points down."""
        model, data = self._model, self._data
        jacobian, error, turn, inverse = np.zeros((6, model.nv)), np.zeros(6), np.zeros(4), np.zeros(4)
        joints, wanted = guess.copy(), TOOL_DOWN.copy()
        if len(pose) > 3:
            mujoco.mju_axisAngle2Quat(turn, pose[3:] / max(angle := np.linalg.norm(pose[3:]), 1e-9), angle)
            mujoco.mju_mulQuat(wanted, turn, TOOL_DOWN)
        for _ in range(iterations):
            data.qpos[:7] = joints
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], self._tool)
            error[:3] = pose[:3] - data.xpos[self._tool]
            mujoco.mju_negQuat(inverse, data.xquat[self._tool])
            mujoco.mju_mulQuat(turn, wanted, inverse)
            mujoco.mju_quat2Vel(error[3:], turn, 1.0)
            arm = jacobian[:, :7]
            step = arm.T @ np.linalg.solve(arm @ arm.T + 1e-4 * np.eye(6), error)
            joints = np.clip(joints + step, *self._range)
        return joints
