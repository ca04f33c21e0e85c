"""A MuJoCo Go2 behind the robot's own DDS protocol, on loopback and in real time.

    python -m benchmarks.go2_stand_in

It boots standing, under a built-in controller. Each line of stdin is a JSON `Change`, such as
{"keys": ["select"]}, and is answered by a line with the `Status`. It ends when stdin does.
"""

import json
import math
import select
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import mujoco
import numpy as np

from robot_rl.hardware.go2 import idl
from robot_rl.hardware.go2.bus import Bus, take
from robot_rl.hardware.go2.wire import crc
from robot_rl.robots.go2 import JOINTS, STAND
from robot_rl.sim.go2.model import build_go2

# The motor order and the remote's layout are stated again here, so that a slip in the driver shows.
MOTORS = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
"""The model's joint in each of the robot's slots."""
Key = Literal[
    "R1", "L1", "start", "select", "R2", "L2", "F1", "F2", "A", "B", "X", "Y", "up", "right", "down", "left"
]
FOLDED = np.tile([0.0, 1.25, -2.7], 4)


class Change(msgspec.Struct, forbid_unknown_fields=True):
    """All but `roll`, `reboot` and `steps` last until they are changed again."""

    keys: list[Key] = []
    sticks: tuple[float, float, float, float] = (0, 0, 0, 0)
    """Left x, right x, right y and left y, with x to the right and y forward."""
    temperature: int = 35
    """Of the last motor."""
    mute: bool = False
    """It sends no LowState."""
    switcher: Literal["willing", "stubborn", "failing"] = "willing"
    payload: float = 0.0
    friction: float = 1.0
    strength: tuple[float, ...] = (1.0,) * len(JOINTS)
    """These three are as in a twin's conditions."""
    paused: bool = False
    """The physics moves only by `steps`."""
    steps: int = 0
    roll: float | None = None
    """Put it down, folded and rolled by so many radians."""
    reboot: bool = False


class Status(msgspec.Struct):
    mode: str = "normal"
    """The built-in controller, if one is active."""
    requests: list[int] = []
    released_at_height: float | None = None
    commands: int = 0
    bad_commands: int = 0
    """With a wrong CRC, head, level or motor mode. They are ignored."""
    contested_commands: int = 0
    """Those that came while the built-in controller was active."""
    damped_at: float | None = None
    """When the present run of damping commands began, by `time.monotonic`."""
    stiffness: float = 0.0
    target: list[float] = []
    joints: list[float] = []
    seconds: float = 0.0
    position: list[float] = []
    tilt: float = 0.0
    travel: list[float] = []
    """The integral of the velocity in the base's frame: forward, left and turn."""


class StandIn:
    def __init__(self) -> None:
        self._model = build_go2().compile()
        self._data, self._mass = mujoco.MjData(self._model), self._model.body("base").mass[0]
        self._boot()
        self._bus = bus = Bus("lo")
        self._commands = bus.reader("rt/lowcmd", idl.LowCmd, depth=8)
        self._states = bus.writer("rt/lowstate", idl.LowState)
        self._services = {
            name: (
                bus.reader(f"rt/api/{name}/request", idl.Request, depth=8),
                bus.writer(f"rt/api/{name}/response", idl.Response),
            )
            for name in ("motion_switcher", "sport")
        }

    def run(self) -> None:
        period, due = self._model.opt.timestep, time.monotonic()
        with open(0, "rb", buffering=0) as orders:
            while True:
                if select.select([orders], [], [], max(0.0, due - time.monotonic()))[0]:
                    if not (line := orders.readline()):
                        return
                    print(self._answer(line).decode(), flush=True)
                if (late := time.monotonic() - due) < 0:
                    continue
                for command in take(self._commands, 8):
                    self._obey(command)
                self._serve()
                steps = min(1 + int(late / period), 4)  # Further behind, it lets the time go.
                self._step(0 if self._set.paused else steps)
                due = max(due + steps * period, time.monotonic() - period)
                if not self._set.mute:
                    self._states.write(self._low_state())

    def _boot(self) -> None:
        self._set, self._status, self._travel = Change(), Status(), np.zeros(3)
        self._pose = STAND.astype(float)
        self._load()
        self._place(STAND, 0.33, 0.0)
        self._drive(STAND, 60.0, 5.0)

    def _load(self) -> None:
        base, floor = self._model.body("base"), self._model.geom("floor")
        floor.friction[0] = self._set.friction
        if base.mass[0] != (mass := self._mass + self._set.payload):
            base.mass[0] = mass
            mujoco.mj_setConst(self._model, mujoco.MjData(self._model))

    def _place(self, joints: np.ndarray, height: float, roll: float) -> None:
        self._data.qpos[2:] = [height, math.cos(roll / 2), math.sin(roll / 2), 0, 0, *joints]
        self._data.qvel[:] = 0
        mujoco.mj_forward(self._model, self._data)

    def _drive(self, target: Any, stiffness: Any, damping: Any, push: Any = 0.0) -> None:
        model, strength = self._model, np.array(self._set.strength)
        stiffness, damping, push = strength * stiffness, strength * damping, strength * push
        model.actuator_ctrllimited[:], self._data.ctrl[:] = False, target
        model.actuator_gainprm[:, 0] = stiffness
        model.actuator_biasprm[:, 0] = push
        model.actuator_biasprm[:, 1], model.actuator_biasprm[:, 2] = -stiffness, -damping

    def _obey(self, command: idl.LowCmd) -> None:
        status, motors = (
            self._status,
            [command.motor_cmd[MOTORS.index(joint)] for joint in range(len(JOINTS))],
        )
        status.commands += 1
        framed = bytes(command.head) == b"\xfe\xef" and command.level_flag == 0xFF
        if not (framed and command.crc == crc(command) and all(motor.mode == 1 for motor in motors)):
            status.bad_commands += 1
        elif status.mode:
            status.contested_commands += 1
        else:
            q, dq, tau, kp, kd = np.array([(m.q, m.dq, m.tau, m.kp, m.kd) for m in motors]).T
            self._drive(q, kp, kd, tau + kd * dq)
            damped = not kp.any() and kd.all()
            status.damped_at = (status.damped_at or time.monotonic()) if damped else None

    def _serve(self) -> None:
        for name, (requests, responses) in self._services.items():
            for request in take(requests, 8):
                identity = request.header.identity
                self._status.requests.append(identity.api_id)
                code, data = self._call(name, identity.api_id)
                responses.write(
                    idl.Response(idl.ResponseHeader(identity, idl.ResponseStatus(code)), data, [])
                )

    def _call(self, service: str, api: int) -> tuple[int, str]:
        match service, api, self._set.switcher:
            case "motion_switcher", 1001, "failing":
                return 7006, ""
            case "motion_switcher", 1001, _:
                return 0, json.dumps({"form": "0", "name": self._status.mode})
            case "motion_switcher", 1003, "stubborn":
                return 7008, ""
            case "motion_switcher", 1003, _:
                self._status.mode, self._status.released_at_height = "", float(self._data.qpos[2])
                self._drive(0.0, 0.0, 0.0)
                return 0, ""
            case "sport", 1005, _:
                self._pose = FOLDED
                return 0, ""
        return 3203, ""

    def _step(self, steps: int) -> None:
        data, period, velocity = self._data, self._model.opt.timestep, np.zeros(3)
        for _ in range(steps):
            if self._status.mode:
                data.ctrl += np.clip(self._pose - data.ctrl, -2 * period, 2 * period)
            mujoco.mj_step(self._model, data)
            mujoco.mju_rotVecQuat(velocity, data.qvel[:3], data.qpos[3:7] * [1, -1, -1, -1])
            self._travel += period * np.array([*velocity[:2], data.qvel[5]])

    def _low_state(self) -> idl.LowState:
        data, heat = self._data, [35] * 11 + [self._set.temperature]
        readings = np.stack([data.qpos[7:], data.qvel[6:], data.actuator_force], 1)[MOTORS].tolist()
        motors = [
            idl.MotorState(1, q, dq, 0.0, tau, 0.0, 0.0, 0.0, degrees % 256, 0, [0, 0])
            for (q, dq, tau), degrees in zip(readings, heat, strict=True)
        ]
        keys = sum(1 << get_args(Key).index(key) for key in set(self._set.keys))
        left_x, right_x, right_y, left_y = self._set.sticks
        return idl.LowState(
            head=b"\xfe\xef",
            level_flag=0,
            frame_reserve=0,
            sn=[0, 0],
            version=[0, 0],
            bandwidth=0,
            imu_state=idl.IMUState(data.qpos[3:7].tolist(), data.qvel[3:6].tolist(), [0] * 3, [0] * 3, 40),
            motor_state=motors + [idl.MotorState(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, [0, 0])] * 8,
            bms_state=idl.BmsState(0, 0, 0, 100, 0, 0, bytes(2), bytes(2), [0] * 15),
            foot_force=[0] * 4,
            foot_force_est=[0] * 4,
            tick=round(1000 * data.time),
            wireless_remote=struct.pack("<2xH5f16x", keys, left_x, right_x, right_y, 0, left_y),
            bit_flag=0,
            adc_reel=0.0,
            temperature_ntc1=0,
            temperature_ntc2=0,
            power_v=30.0,
            power_a=0.0,
            fan_frequency=[0] * 4,
            reserve=0,
            crc=0,
        )

    def _answer(self, line: bytes) -> bytes:
        once = {"roll": None, "reboot": False, "steps": 0}
        try:
            self._set = msgspec.convert(msgspec.to_builtins(self._set) | once | json.loads(line), Change)
        except (ValueError, TypeError) as error:
            return msgspec.json.encode({"error": str(error)})
        self._load()
        if self._set.reboot:
            self._boot()
        if self._set.roll is not None:
            self._place(FOLDED, 0.2, self._set.roll)
            if self._status.mode:
                self._pose = self._data.ctrl[:] = FOLDED
        self._step(self._set.steps)
        status, data = self._status, self._data
        status.stiffness, status.target = float(self._model.actuator_gainprm[0, 0]), data.ctrl.tolist()
        status.seconds, status.travel = data.time, self._travel.tolist()
        status.position, status.joints = data.qpos[:3].tolist(), data.qpos[7:].tolist()
        status.tilt = 2 * math.asin(min(1.0, math.hypot(*data.qpos[4:6])))
        return msgspec.json.encode(status)


@contextmanager
def stand_in() -> Iterator[Any]:
    """Run one in a child process. Yields a function that takes a `Change`'s keys and returns the `Status`."""
    command, pipe = [sys.executable, "-m", "benchmarks.go2_stand_in"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=Path(__file__).parents[1]) as process:

        def ask(**change: Any) -> Status:
            process.stdin.write(json.dumps(change).encode() + b"\n")
            process.stdin.flush()
            if b'"error"' in (answer := process.stdout.readline()):
                raise ValueError(answer.decode())
            return msgspec.json.decode(answer, type=Status)

        ask()
        yield ask


if __name__ == "__main__":
    StandIn().run()
