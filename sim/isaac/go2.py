"""Isaac Lab's velocity task for the Go2 on flat ground, under our spec. Rewards and endings are its own."""

import copy
from typing import Any

import torch
from torch import Tensor

from robot_rl.policies.parts import Wiring
from robot_rl.reward_models.walking import tracking_errors
from robot_rl.robots.go2 import DAMPING, JOINTS, MAX_COMMAND, POLICY_INPUTS, RATE_HZ, SPEC, STAND, STIFFNESS
from robot_rl.robots.go2_state import Go2State, Readings
from robot_rl.sim.batched.worlds import Seen
from robot_rl.sim.isaac.translation import Observed, joint_columns

_NAMES = [f"{joint}_joint" for joint in JOINTS]
_SCALE = 0.25


class Go2Velocity:
    """A `Translation` that gives Isaac Lab's Go2 the state, actions and gains of our own."""

    spec = SPEC
    wiring = Wiring(POLICY_INPUTS, tuple(round(angle, 3) for angle in STAND.tolist()), (_SCALE,) * 12)

    def __init__(self, env: Any, agent: Any) -> None:
        self._columns = torch.tensor(joint_columns(env.scene["robot"].joint_names, _NAMES), device=env.device)
        self._ours = self._columns.argsort()
        self._stand = torch.tensor(STAND, device=env.device)
        self._setpoint = self._stand.expand(env.num_envs, -1)
        self._sensors = Go2State(env.num_envs, env.device)

    @staticmethod
    def configure(config: Any) -> None:
        from isaaclab.envs import mdp
        from isaaclab.managers import ObservationGroupCfg, ObservationTermCfg
        from isaaclab.utils.noise import UniformNoiseCfg

        robot, action, policy = config.scene.robot, config.actions.joint_pos, config.observations.policy
        config.decimation = round(1 / (RATE_HZ * config.sim.dt))
        robot.init_state.joint_pos = dict(zip(_NAMES, STAND.tolist(), strict=True))
        for motors in robot.actuators.values():
            motors.stiffness, motors.damping = STIFFNESS, DAMPING
        action.joint_names, action.scale, action.use_default_offset = [".*"], _SCALE, True
        ranges = config.commands.base_velocity.ranges
        ranges.lin_vel_x, ranges.lin_vel_y, ranges.ang_vel_z = ((-top, top) for top in MAX_COMMAND.tolist())
        config.scene.contact_forces.prim_path = "{ENV_REGEX_NS}/Robot/.*"  # An asset's links may be nested.

        # As a group of observations, the readings are also taken before a reset. The noise moves to them.
        readings = config.observations.readings = ObservationGroupCfg(concatenate_terms=False)
        readings.enable_corruption, policy.enable_corruption = policy.enable_corruption, False
        for name, (function, noise) in {
            "position": (mdp.joint_pos, policy.joint_pos.noise),
            "speed": (mdp.joint_vel, policy.joint_vel.noise),
            "torque": (mdp.joint_effort, None),
            "gyro": (mdp.base_ang_vel, policy.base_ang_vel.noise),
            "xyzw": (mdp.root_quat_w, UniformNoiseCfg(n_min=-0.02, n_max=0.02)),
            "true_velocity": (mdp.base_lin_vel, None),
            "true_gyro": (mdp.base_ang_vel, None),
        }.items():
            setattr(readings, name, ObservationTermCfg(func=function, noise=noise))
        readings.command = copy.deepcopy(policy.velocity_commands)

    def command(self, actions: Tensor) -> Tensor:
        self._setpoint = actions.clone()
        return ((actions - self._stand) / _SCALE)[:, self._ours]

    def outcome(self, observed: Observed, reward: Tensor, terminated: Tensor) -> Seen:
        return self._see(observed, copy.deepcopy(self._sensors))

    def advance(self, observed: Observed, reward: Tensor, begun: Tensor) -> Seen:
        self._sensors.reset(begun)
        self._setpoint = torch.where(begun[:, None], self._stand, self._setpoint)
        return self._see(observed, self._sensors)

    def measures(self, observed: Observed) -> dict[str, Tensor]:
        read = observed["readings"]
        error, turn_error = tracking_errors(read["true_velocity"], read["true_gyro"][:, 2], read["command"])
        return {"error": error, "turn_error": turn_error}

    def _see(self, observed: Observed, senses: Go2State) -> Seen:
        read = observed["readings"]
        position, speed, torque = (read[name][:, self._columns] for name in ("position", "speed", "torque"))
        quaternion = torch.nn.functional.normalize(read["xyzw"].roll(1, 1))
        readings = Readings(position, speed, torque, read["gyro"], quaternion)
        return Seen(senses(readings, self._setpoint, read["command"]), observed["policy"].clone())
