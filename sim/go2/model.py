"""The Unitree Go2 as a MuJoCo model, built from Unitree's URDF in example-robot-data."""

import mujoco

from robot_rl.robots.go2 import DAMPING, JOINTS, LEGS, STIFFNESS
from robot_rl.sim.urdf import load_urdf

FOOT_RADIUS = 0.022
_SHIN = 0.213
_SHAPE = mujoco.mjtGeom
_UNSEEN = 3
"""A geom group that cameras do not draw."""


def build_go2() -> mujoco.MjSpec:
    """On a floor. Feet, knees and trunk touch it as simple shapes; the meshes are only seen."""
    spec = load_urdf("go2_description/urdf/go2.urdf")
    spec.option.timestep = 0.005
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.iterations, spec.option.ls_iterations, spec.option.tolerance = 10, 10, 1e-6
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # There is only ever one.
    spec.compiler.fusestatic = True
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
        geom.rgba = [0.15, 0.15, 0.15, 1] if "foot" in geom.parent.name else [0.75, 0.77, 0.82, 1]
    base = spec.body("base")
    base.add_freejoint(name="base")
    base.pos = [0, 0, 0.45]
    touches = {"contype": 0, "conaffinity": 1, "group": _UNSEEN, "mass": 0}
    base.add_geom(name="trunk", type=_SHAPE.mjGEOM_BOX, size=[0.24, 0.08, 0.057], **touches)
    for leg in LEGS:
        calf = spec.body(f"{leg}_calf")
        calf.add_geom(name=f"{leg}_knee", size=[0.02, 0, 0], **touches)
        calf.add_geom(name=leg, size=[FOOT_RADIUS, 0, 0], pos=[0, 0, -_SHIN], **touches)
        calf.add_site(name=leg, pos=[0, 0, -_SHIN])
    for name in JOINTS:
        joint = spec.joint(f"{name}_joint")
        joint.armature, joint.damping[0] = 0.01, 0.1
        motor = spec.add_actuator(name=name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.set_to_position(kp=STIFFNESS, kv=DAMPING)
        motor.forcerange, motor.forcelimited = joint.actfrcrange, mujoco.mjtLimited.mjLIMITED_TRUE

    # The higher priority makes the floor's friction rule every contact.
    world, ground = spec.worldbody, {"priority": 1, "solref": [0.012, 1.0], "rgba": [0.45, 0.5, 0.45, 1]}
    world.add_geom(name="floor", type=_SHAPE.mjGEOM_PLANE, size=[100, 100, 0.1], conaffinity=0, **ground)
    world.add_light(name="lamp", type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=[0.3, 0.5, -1])
    spec.visual.headlight.ambient = [0.25, 0.25, 0.25]
    return spec
