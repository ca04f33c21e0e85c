"""From what a Go2's own sensors read to its state. Simulators and the driver share it, a row a robot."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from robot_rl.robots.go2 import FALLEN, RATE_HZ

GAIT_HZ = 2.25
_BRAKING_TICKS = 44
"""Two more strides after a command to stand: a robot that plants its feet at speed tips over."""
_HIPS = ((0.1934, 0.0465), (0.1934, -0.0465), (-0.1934, 0.0465), (-0.1934, -0.0465))
_THIGH_OUT, _LINK, _FOOT = 0.0955, 0.213, 0.022
"""From hip to thigh, the length of thigh and calf, and the foot's radius, in metres."""
_TRUST = 0.35
"""The share of the way that the estimate moves to the legs' reading in one tick."""


@dataclass(frozen=True)
class Readings:
    """Joints are in the order of `JOINTS`. Each has a row for each robot."""

    position: Tensor
    speed: Tensor
    torque: Tensor
    gyro: Tensor
    quaternion: Tensor
    """The base's orientation, wxyz."""


class Go2State:
    """Call it once a tick: it keeps the gait clock and the velocity estimate."""

    def __init__(self, count: int = 1, device: str = "cpu") -> None:
        self.phase = torch.zeros(count, device=device)
        """Of the gait, 0..1. It rests at 0 while the robot stands."""
        self._stride_ticks = torch.zeros(count, device=device)
        self._velocity = torch.zeros(count, 3, device=device)
        self._hips = torch.tensor(_HIPS, device=device)

    @property
    def walking(self) -> Tensor:
        return self._stride_ticks > 0

    def reset(self, which: Tensor | slice = slice(None)) -> None:
        self.phase[which] = self._velocity[which] = self._stride_ticks[which] = 0.0

    def __call__(self, readings: Readings, setpoint: Tensor, command: Tensor, ticks: int = 1) -> Tensor:
        """`setpoint` is the last action and `command` the velocity asked for. At 0 `ticks`, time stands."""
        self._stride_ticks = torch.where(command.ne(0).any(1), _BRAKING_TICKS, self._stride_ticks - ticks)
        gravity, walking = gravity_of(readings.quaternion), self.walking
        if ticks:
            self._velocity = self._velocity.lerp(self._leg_odometry(readings, gravity), _TRUST)
        self.phase = (self.phase + ticks * GAIT_HZ / RATE_HZ) % 1 * walking
        angle = 2 * math.pi * self.phase
        gait = torch.stack([angle.sin(), angle.cos()], 1) * walking[:, None]
        joints = readings.position, readings.speed, readings.torque, setpoint
        return torch.cat([*joints, readings.gyro, gravity, self._velocity, command, gait], 1)

    def _leg_odometry(self, readings: Readings, gravity: Tensor) -> Tensor:
        """The base's velocity if the feet that carry it roll without slipping."""
        hip, thigh, calf = readings.position.unflatten(1, (4, 3)).unbind(2)
        hip_speed, thigh_speed, calf_speed = readings.speed.unflatten(1, (4, 3)).unbind(2)
        # The foot from the thigh's axis and from the knee's, in the leg's plane: ahead, and below.
        shin_x, shin = -_LINK * (thigh + calf).sin(), _LINK * (thigh + calf).cos()
        x, below = shin_x - _LINK * thigh.sin(), shin + _LINK * thigh.cos()
        sin, cos, out = hip.sin(), hip.cos(), _THIGH_OUT * self._hips[:, 1].sign()
        y, z = out * cos + below * sin, out * sin - below * cos
        foot = torch.stack([x + self._hips[:, 0], y + self._hips[:, 1], z], 2)
        sinking = x * thigh_speed + shin_x * calf_speed
        swing = [
            -below * thigh_speed - shin * calf_speed,
            sinking * sin - z * hip_speed,
            y * hip_speed - sinking * cos,
        ]
        gyro, pitching = readings.gyro[:, None], thigh_speed + calf_speed
        spin = gyro + torch.stack([hip_speed, pitching * cos, pitching * sin], 2)
        rolling = torch.linalg.cross(spin, _FOOT * gravity[:, None])
        velocity = -(torch.stack(swing, 2) + torch.linalg.cross(gyro, foot) + rolling)
        # Not every Go2 has force sensors in its feet. A foot that carries weight is low, and loads its knee.
        depth = (foot * gravity[:, None]).sum(2)
        load = readings.torque[:, 2::3].clamp(0.05, 5.0)
        weight = (depth / 0.015 + 2 * load.log()).softmax(1)
        return (weight[..., None] * velocity).sum(1)


def gravity_of(quaternion: Tensor) -> Tensor:
    """Down, in the frame that `quaternion` turns to."""
    w, x, y, z = quaternion.unbind(-1)
    return torch.stack([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1], -1)


def fallen(gravity_z: Tensor) -> Tensor:
    return gravity_z > -math.cos(FALLEN)
