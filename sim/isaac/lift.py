"""Isaac Lab's cube-lifting task for the Franka, under the controls of our `pick`. Rewards are its own."""

from typing import Any

import msgspec
import torch
from torch import Tensor

from robot_rl.core.spec import StateChannel
from robot_rl.policies.parts import centred
from robot_rl.robots.franka import Controls
from robot_rl.sim.batched.worlds import Seen
from robot_rl.sim.isaac.translation import Observed, joint_columns

_CONTROLS = Controls(speed=0.025)
_ARM = _CONTROLS.spec()
_PLACES = [
    StateChannel(f"{thing}_{axis.name}", axis.unit, axis.low, axis.high)
    for thing in ("cube", "goal")
    for axis in _ARM.state[:3]
]
SPEC = msgspec.structs.replace(_ARM, state=(*_ARM.state, *_PLACES), cameras=())
"""Where the cube is and where it should go, in place of cameras."""

_WORKSPACE = (0.33, -0.21, 0.012), (0.67, 0.21, 0.25)
_LEASH = 1.6 * _CONTROLS.speed
"""As on our simulated Franka, how far the setpoint may lead the tool, beyond the step just asked for."""
_TOOL, _DOWN = (0.0, 0.0, 0.1034), (1.0, 0.0, 0.0, 0.0)
"""The tool's place in the hand's frame, and its orientation, xyzw."""
_START = (0.0, 0.066, 0.0, -2.382, 0.0, 2.448, 0.785)
"""Joint angles that put the tool at (0.5, 0, 0.19), pointing down."""
_FINGERS = ("panda_finger_joint1", "panda_finger_joint2")
_OPEN, _SIDE, _LIFTED = 0.08, 0.04, 0.08


class FrankaLift:
    """A `Translation` that drives Isaac Lab's Franka by Cartesian deltas, and observes no images."""

    spec = SPEC
    wiring = centred(SPEC)

    def __init__(self, env: Any, agent: Any) -> None:
        self._fingers = joint_columns(env.scene["robot"].joint_names, _FINGERS)
        self._low, self._high = torch.tensor(_WORKSPACE, device=env.device)
        self._down = torch.tensor(_DOWN, device=env.device).expand(env.num_envs, -1)
        self._tool = torch.zeros(env.num_envs, 3, device=env.device)
        self._setpoint = torch.zeros(env.num_envs, 4, device=env.device)

    @staticmethod
    def configure(config: Any) -> None:
        _configure_scene(config)
        _configure_arm(config)
        _configure_readings(config)

    def command(self, actions: Tensor) -> Tensor:
        move, width = actions[:, :3], actions[:, 3:]
        target = (self._setpoint[:, :3] + move).clamp(self._low, self._high)
        reach = _LEASH + move.abs()
        target = target.clamp(self._tool - reach, self._tool + reach)
        self._setpoint = torch.cat([target, width], 1)
        return torch.cat([target, self._down, width / 2, width / 2], 1)

    def outcome(self, observed: Observed, reward: Tensor, terminated: Tensor) -> Seen:
        read = observed["readings"]
        width = read["joints"][:, self._fingers].sum(1, keepdim=True)
        state = torch.cat([read["tool"], width, self._setpoint, read["cube"], read["goal"][:, :3]], 1)
        return Seen(state, observed["policy"].clone())

    def advance(self, observed: Observed, reward: Tensor, begun: Tensor) -> Seen:
        self._tool = observed["readings"]["tool"].clone()
        fresh = torch.nn.functional.pad(self._tool, (0, 1), value=_OPEN)
        self._setpoint = torch.where(begun[:, None], fresh, self._setpoint)
        return self.outcome(observed, reward, begun)

    def measures(self, observed: Observed) -> dict[str, Tensor]:
        cube, goal = observed["readings"]["cube"], observed["readings"]["goal"][:, :3]
        return {"lifted": (cube[:, 2] > _LIFTED + _SIDE / 2).float(), "distance": (cube - goal).norm(dim=1)}


def _configure_scene(config: Any) -> None:
    """Our table and cube, within our workspace, and on Newton: the task's PhysX needs Isaac Sim."""
    from isaaclab import sim
    from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg

    solver = MJWarpSolverCfg(njmax=300, nconmax=80, cone="elliptic", impratio=10, integrator="implicitfast")
    config.sim.physics, config.sim.dt = NewtonCfg(solver_cfg=solver), 0.005
    config.decimation = config.sim.render_interval = round(1 / (SPEC.rate_hz * config.sim.dt))
    config.scene.table, config.scene.plane.init_state.pos = None, (0.0, 0.0, 0.0)
    config.scene.object.init_state.pos = (0.5, 0.0, _SIDE / 2)
    config.scene.object.spawn = sim.CuboidCfg(
        size=(_SIDE,) * 3,
        rigid_props=sim.UsdPhysicsRigidBodyCfg(),
        collision_props=sim.UsdPhysicsCollisionCfg(),
        mass_props=sim.MassCfg(mass=0.06),
    )
    config.events.reset_object_position.params["pose_range"]["y"] = (-0.14, 0.14)
    goals = config.commands.object_pose.ranges
    goals.pos_y, goals.pos_z = (-0.14, 0.14), (0.12, 0.22)


def _configure_arm(config: Any) -> None:
    from isaaclab.actuators import ImplicitActuatorCfg
    from isaaclab.envs import mdp
    from isaaclab_newton.sim.schemas import MujocoRigidBodyCfg

    robot = config.scene.robot
    robot.spawn.variants["Physics"], robot.spawn.rigid_props = "mujoco", MujocoRigidBodyCfg(gravcomp=1.0)
    robot.init_state.joint_pos = {f"panda_joint{i}": angle for i, angle in enumerate(_START, 1)}
    robot.init_state.joint_pos |= dict.fromkeys(_FINGERS, _OPEN / 2)
    # Damping over stiffness is the time constant that gives the spec's lag.
    robot.actuators = {
        name: ImplicitActuatorCfg(
            joint_names_expr=[joints], joint_effort_limit=limit, stiffness=kp, damping=kd, armature=0.1
        )
        for name, joints, limit, kp, kd in (
            ("shoulder", "panda_joint[1-4]", 87.0, 4000.0, 170.0),
            ("wrist", "panda_joint[5-7]", 12.0, 400.0, 17.0),
            ("hand", "panda_finger_joint.*", 100.0, 400.0, 40.0),
        )
    }
    config.actions.arm_action.body_offset.pos = _TOOL
    config.actions.gripper_action = mdp.JointPositionActionCfg(
        asset_name="robot", joint_names=list(_FINGERS), use_default_offset=False
    )


def _configure_readings(config: Any) -> None:
    from isaaclab.envs import mdp
    from isaaclab.managers import ObservationGroupCfg, ObservationTermCfg

    policy = config.observations.policy
    readings = config.observations.readings = ObservationGroupCfg(concatenate_terms=False)
    readings.tool, readings.joints = ObservationTermCfg(func=_tool), ObservationTermCfg(func=mdp.joint_pos)
    readings.cube, readings.goal = policy.object_position.copy(), policy.target_object_position.copy()


def _tool(env: Any) -> Tensor:
    """From the hand's pose: the task's own frame sensor is stale until the first step after a reset."""
    from isaaclab.utils.math import quat_apply, quat_apply_inverse

    robot = env.scene["robot"]
    hand = robot.data.body_pose_w.torch[:, robot.body_names.index("panda_hand")]
    tool = hand[:, :3] + quat_apply(hand[:, 3:], hand.new_tensor(_TOOL).expand(len(hand), -1))
    return quat_apply_inverse(robot.data.root_quat_w.torch, tool - robot.data.root_pos_w.torch)
