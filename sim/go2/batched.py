"""Simulated Go2s, one a world: their physics and their noisy senses, whatever the task."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robot_rl.robots.go2 import COLUMNS, DAMPING, RATE_HZ, STAND, STIFFNESS
from robot_rl.robots.go2_state import Go2State, Readings, gravity_of
from robot_rl.sim.batched.physics import open_physics
from robot_rl.sim.go2.model import FOOT_RADIUS, build_go2
from robot_rl.sim.go2.randomisation import DomainRandomisation

_VARIED = ("body_mass", "body_ipos", "geom_friction", "actuator_gainprm", "actuator_biasprm", "opt.gravity")
_NOISE = {
    "position": (12, 0.005),
    "speed": (12, 0.3),
    "torque": (12, 0.3),
    "gyro": (3, 0.05),
    "turn": (4, 0.004),
}
"""How many numbers each reading has, and their standard deviation."""
_START_HEIGHT = 0.335
_SUNK = 0.001
"""How far a foot that carries weight is in the floor, in metres."""


@dataclass(frozen=True)
class Truth:
    """The simulator's exact state of each Go2, of which the robot's own sensors give only a part."""

    readings: Readings
    """Without noise."""
    height: Tensor
    velocity: Tensor
    """In the base's frame."""
    gravity: Tensor
    feet: Tensor
    """The soles, in the world, of shape (worlds, 4, 3)."""


class BatchedGo2:
    """Steps many Go2s under domain randomisation, and gives both their true and their sensed state."""

    def __init__(
        self, count: int, backend: str, seed: int, slope: float = 0.0, joint_friction: float = 0.0
    ) -> None:
        """The floor rises along x by `slope` radians. `joint_friction` is dry, in N m."""
        model = build_go2().compile()
        model.dof_frictionloss[6:] = joint_friction
        self.physics = physics = open_physics(model, count, backend, _VARIED)
        self.rng = torch.Generator(physics.device).manual_seed(seed)
        self.senses = Go2State(count, physics.device)
        self.stand = torch.tensor(STAND, device=physics.device)
        self.setpoint = self.stand.repeat(count, 1)
        self._qpos, self._qvel, self._ctrl, self._torque, self._feet = (
            physics.data(name) for name in ("qpos", "qvel", "ctrl", "actuator_force", "site_xpos")
        )
        self.tilt(self.stand.new_tensor([slope, 0.0]).expand(count, 2))
        self._substeps = round(1 / (RATE_HZ * physics.model.opt.timestep))
        self._noise = self.stand.new_tensor([size for count, size in _NOISE.values() for _ in range(count)])

    def tilt(self, slopes: Tensor) -> None:
        """Each floor rises towards its row of `slopes`, an x and a y, by that row's length in radians.

        Gravity is tilted in place of the floor, so heights stay those above the floor.
        """
        angle = slopes.norm(dim=1, keepdim=True)
        uphill, g = slopes / angle.clamp(min=1e-9), float(self.physics.model.opt.gravity[2])
        self.physics.parameter("opt.gravity")[:] = g * torch.cat([uphill * angle.sin(), angle.cos()], 1)
        w, (y, x) = (angle[:, 0] / 2).cos(), (uphill * (angle / 2).sin() * slopes.new_tensor([-1, 1])).T
        rows = [w, x, y, 0 * w], [-x, w, 0 * w, -y], [-y, 0 * w, w, x], [0 * w, y, -x, w]
        self._to_level = torch.stack([torch.stack(row, 1) for row in rows], 1)
        """Turns a row of a quaternion from the floor's frame to the level one, in which an IMU reads."""

    def enter(self, randomisation: DomainRandomisation) -> None:
        self.randomisation, parameter, model = randomisation, self.physics.parameter, self.physics.model
        base, floor = model.body("base"), model.geom("floor").id
        parameter("body_mass")[:, base.id] = base.mass[0] + randomisation.payload
        parameter("body_ipos")[:, base.id] = self.stand.new_tensor(base.ipos) + randomisation.balance
        parameter("geom_friction")[:, floor, 0] = randomisation.friction
        parameter("actuator_gainprm")[..., 0] = STIFFNESS * randomisation.strength
        parameter("actuator_biasprm")[..., 1] = -STIFFNESS * randomisation.strength
        parameter("actuator_biasprm")[..., 2] = -DAMPING * randomisation.strength * randomisation.damping
        self.physics.settle_constants()

    def reset(self, which: Tensor) -> None:
        """Stand them up, just above the floor."""
        self.physics.reset(which)
        pose = self._qpos.clone()
        pose[:, 2], pose[:, 7:] = _START_HEIGHT, self.stand + 0.1 * self.uniform(12)
        self.setpoint = torch.where(which[:, None], self.stand, self.setpoint)
        self._qpos[which], self._ctrl[:] = pose[which], self.setpoint
        self.senses.reset(which)
        self.physics.forward(which)

    def place(self, state: Tensor) -> None:
        """Put each where its sensors would read this `state`, with its lowest foot on the floor."""
        read, everyone = {name: state[:, part] for name, part in COLUMNS.items()}, torch.ones(len(state)) > 0
        x, y, z = read["gravity"].unbind(1)
        turn = torch.nn.functional.normalize(torch.stack([1 - z, -y, x, 0 * z], 1))
        self.physics.reset(everyone)
        self._qpos[:, 3:] = torch.cat([turn, read["position"]], 1)
        velocity = _rotated(read["velocity"], turn[:, :1], turn[:, 1:])
        self._qvel[:] = torch.cat([velocity, read["gyro"], read["speed"]], 1)
        self._ctrl[:] = self.setpoint = read["setpoint"]
        self.senses.reset()
        self.physics.forward()
        self._qpos[:, 2] -= self._feet[..., 2].amin(1) - FOOT_RADIUS + _SUNK

    def move(self, actions: Tensor) -> None:
        """One tick. A late command takes over part of the way through it."""
        for half in (0, 1):
            late = (2 * self.randomisation.delay[:, None] - half).clamp(0, 1)
            self._ctrl[:] = actions.lerp(self.setpoint, late)
            self.physics.step(self._substeps // 2)
        self.setpoint = actions

    def push(self, change: Tensor) -> None:
        """Add to the velocity over the ground."""
        self._qvel[:, :2] += change

    def tip(self, change: Tensor) -> None:
        """Add to the rates of roll and pitch."""
        self._qvel[:, 3:5] += change

    def truth(self) -> Truth:
        qpos, qvel, torque, feet = (
            field.to(torch.float32, copy=True) for field in (self._qpos, self._qvel, self._torque, self._feet)
        )
        feet[..., 2] -= FOOT_RADIUS
        orientation = (qpos[:, None, 3:7] @ self._to_level)[:, 0]
        return Truth(
            Readings(qpos[:, 7:], qvel[:, 6:], torque, qvel[:, 3:6], orientation),
            height=qpos[:, 2],
            velocity=_rotated(qvel[:, :3], qpos[:, 3:4], -qpos[:, 4:7]),
            gravity=gravity_of(orientation),
            feet=feet,
        )

    def sense(self, truth: Truth, command: Tensor, ticks: int = 1) -> Tensor:
        """The state, `ticks` after the last."""
        noise = self._noise * 3**0.5 * self.uniform(len(self._noise))
        errors = noise.split([count for count, _ in _NOISE.values()], 1)
        noisy = (
            reading + error for reading, error in zip(vars(truth.readings).values(), errors, strict=True)
        )
        return self.senses(Readings(*noisy), self.setpoint, command, ticks)

    def uniform(self, *columns: int) -> Tensor:
        """-1..1, with a row a world."""
        return (
            2 * torch.rand(self.physics.count, *columns, generator=self.rng, device=self.physics.device) - 1
        )


def _rotated(vector: Tensor, w: Tensor, axis: Tensor) -> Tensor:
    """By the unit quaternion with those two parts."""
    twice = 2 * torch.linalg.cross(axis, vector)
    return vector + w * twice + torch.linalg.cross(axis, twice)
