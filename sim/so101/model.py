"""The SO-101 as a MuJoCo model, built from its makers' URDF in example-robot-data."""

from itertools import pairwise, product

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robot_rl.core.types import Array
from robot_rl.robots.so101 import JOINTS, RATE_HZ
from robot_rl.sim.urdf import load_urdf

FIXED_JAW, MOVING_JAW = "gripper_link", "moving_jaw_so101_v1_link"
TOOL = "tool"
"""A site between the open jaws' tips. Its x axis points to the moving jaw, and its z axis up the arm."""
SUBSTEPS = 8
STIFFNESS = 17.8
"""N m a radian. This and the other figures of the STS3215 servo are those of the makers' MuJoCo model."""
_DAMPING, _FRICTION, _ARMATURE, _TORQUE = 0.6, 0.052, 0.028, 3.35
_LAG_S = 0.04
"""An estimate for the bus and the servo's own ramp."""
_ZERO = np.radians([0, 0, 0, 0, 0, -10])
_UNIT = np.radians([1, 1, 1, 1, 1, 1.1])
"""LeRobot's gripper runs from 0 to 100, where the URDF's runs from −10° to 100°."""
_CUTS = {"wrist_roll_follower_so101_v1": (2, (-0.094, -0.0365)), "moving_jaw_so101_v1": (1, (-0.072, -0.022))}
"""Along which axis of its link, and where, each jaw is cut into a tip, a finger and a root."""
_DIRECTIONS = np.array([way for way in product((-1, 0, 1), repeat=3) if any(way)])


def to_radians(joints: Array) -> Array:
    """From LeRobot's units."""
    return _ZERO + _UNIT * joints


def from_radians(angles: Array) -> Array:
    return (angles - _ZERO) / _UNIT


def build_so101() -> mujoco.MjSpec:
    """The arm on a table at z = 0, reaching along x, with its servos, a light and two cameras.

    Nothing compensates for gravity, so the arm sags below its goals as the real one does.
    """
    spec = load_urdf("so_arm_description/urdf/so101.urdf")
    _simplify(spec)
    spec.option.timestep = 1 / (RATE_HZ * SUBSTEPS)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    for name in JOINTS:
        joint = spec.joint(name)
        joint.damping[0], joint.frictionloss, joint.armature = _DAMPING, _FRICTION, _ARMATURE
        servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=STIFFNESS, timeconst=_LAG_S)
        torque = _TORQUE / 2 if name == "gripper" else _TORQUE  # LeRobot halves the gripper's.
        servo.forcerange = [-torque, torque]

    spec.visual.headlight.ambient = [0.3, 0.3, 0.3]
    spec.visual.headlight.diffuse = [0.3, 0.3, 0.3]
    world, hand = spec.worldbody, spec.body(FIXED_JAW)
    world.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[2, 2, 0.1], rgba=[0.7, 0.7, 0.68, 1])
    world.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=[-0.2, 0.3, -1], diffuse=[0.6] * 3)
    world.add_camera(name="front", pos=[0.53, 0.029, 0.41], xyaxes=[0, 1, 0, -0.74, 0, 0.67], fovy=35)
    hand.add_camera(name="wrist", pos=[0.012, 0.055, -0.03], xyaxes=[1, 0, 0, 0, 0.92, -0.39], fovy=70)
    hand.add_site(name=TOOL, pos=[0.017, 0, -0.096])
    return spec


def _simplify(spec: mujoco.MjSpec) -> None:
    """Replace each part, of some 20,000 triangles, with a coarse convex hull, to draw and to collide."""
    model = spec.compile()
    for each in (*spec.geoms, *spec.meshes):
        spec.delete(each)
    for geom in map(model.geom, range(model.ngeom)):
        mesh, body = model.mesh(geom.dataid[0]), spec.body(model.body(geom.bodyid[0]).name)
        vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]].astype(float)
        vertices = Rotation.from_quat(geom.quat, scalar_first=True).apply(vertices) + geom.pos
        axis, cuts = _CUTS.get(mesh.name, (0, ()))
        for index, (low, high) in enumerate(pairwise((-np.inf, *cuts, np.inf))):
            piece = vertices[(low - 0.001 < vertices[:, axis]) & (vertices[:, axis] < high + 0.001)]
            corners = piece[np.unique((piece / np.ptp(piece, axis=0) @ _DIRECTIONS.T).argmax(0))]
            hull = spec.add_mesh(name=f"{geom.id}.{index}", uservert=corners.ravel())
            # The arm touches the scene, never itself.
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=hull.name, rgba=geom.rgba, contype=0)
