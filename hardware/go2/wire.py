"""Between our values and the robot's LowCmd and LowState: motor order, CRC and the remote."""

import math
import struct
import zlib

import numpy as np

from robot_rl.hardware.go2.guard import Drive
from robot_rl.hardware.go2.idl import BmsCmd, LowCmd, LowState, MotorCmd
from robot_rl.hardware.go2.messages import Sensed
from robot_rl.robots.go2 import JOINTS

_MOTORS = [f"{leg}_{part}" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
_SLOTS = [_MOTORS.index(name) for name in JOINTS]
_SERVO = 1
_UNUSED = MotorCmd(_SERVO, 2.146e9, 16000.0, 0.0, 0.0, 0.0, [0, 0, 0])
"""With the values that switch a motor's position and speed loops off."""
_REMOTE = struct.Struct("<2xH2f8xf16x")
"""The keys, then left stick to the right, right stick to the right, and left stick forward."""
_START, _SELECT, _L2_AND_B = 1 << 2, 1 << 3, 1 << 5 | 1 << 9
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def low_cmd(drive: Drive) -> LowCmd:
    motors = [_UNUSED] * 20
    for slot, target in zip(_SLOTS, drive.target.tolist(), strict=True):
        motors[slot] = MotorCmd(_SERVO, target, 0.0, 0.0, drive.stiffness, drive.damping, [0, 0, 0])
    message = LowCmd(
        head=b"\xfe\xef",
        level_flag=0xFF,
        frame_reserve=0,
        sn=[0, 0],
        version=[0, 0],
        bandwidth=0,
        motor_cmd=motors,
        bms_cmd=BmsCmd(0, bytes(3)),
        wireless_remote=bytes(40),
        led=bytes(12),
        fan=bytes(2),
        gpio=0,
        reserve=0,
        crc=0,
    )
    message.crc = crc(message)
    return message


def crc(c: LowCmd) -> int:
    """CRC-32/MPEG-2 of the C struct's 32-bit words, but for the last. That is not its layout on the wire."""
    parts = [
        struct.pack("<4B4IH2x", *c.head, c.level_flag, c.frame_reserve, *c.sn, *c.version, c.bandwidth),
        *(struct.pack("<B3x5f3I", m.mode, m.q, m.dq, m.tau, m.kp, m.kd, *m.reserve) for m in c.motor_cmd),
        bytes([c.bms_cmd.off, *c.bms_cmd.reserve, *c.wireless_remote, *c.led, *c.fan, c.gpio, 0]),
        struct.pack("<I", c.reserve),
    ]
    # zlib has the same polynomial, but takes the lowest bit first and inverts its result.
    mirrored = np.frombuffer(b"".join(parts), "<u4").byteswap().tobytes().translate(_MIRRORED)
    return int(f"{zlib.crc32(mirrored) ^ 0xFFFFFFFF:032b}"[::-1], 2)


def sense(state: LowState, now: float) -> Sensed | None:
    """None if it cannot be true."""
    motors, imu = [state.motor_state[slot] for slot in _SLOTS], state.imu_state
    keys, right, clockwise, forward = _REMOTE.unpack(bytes(state.wireless_remote))
    sensed = Sensed(
        at=now,
        position=[motor.q for motor in motors],
        speed=[motor.dq for motor in motors],
        torque=[motor.tau_est for motor in motors],
        gyro=list(imu.gyroscope),
        quaternion=list(imu.quaternion),
        # The byte is signed in Unitree's C struct, so frost reads as more than 200.
        temperature=max((motor.temperature + 40) % 256 - 40 for motor in motors),
        sticks=[forward, -right, -clockwise],
        stop=bool(keys & _SELECT) or keys & _L2_AND_B == _L2_AND_B,
        start=bool(keys & _START),
    )
    finite = math.isfinite(sum(sensed.position + sensed.speed + sensed.torque + sensed.gyro))
    return sensed if finite and abs(math.hypot(*sensed.quaternion) - 1) < 0.1 else None
