"""Robots for a device to drive, servos and a camera for a robot, and a way to wait for their threads."""

import json
import struct
from threading import Event, Semaphore
from types import SimpleNamespace

import numpy as np
import serial

from robot_rl.core.spec import ActionChannel, RobotSpec, StateChannel
from robot_rl.core.types import Observation
from tests.waiting import until

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
POSITIONS = (2100, 2200, 2300, 1900, 1800, 3000)
_MODEL, _LIMIT, _TORQUE, _GOAL, _SPEED, _PRESENT = 3, 11, 40, 42, 46, 56
_READ, _WRITE, _SYNC_READ, _SYNC_WRITE = 2, 3, 0x82, 0x83


def robot(*channels):
    """Each channel is a name, a mode and a range."""
    state = tuple(StateChannel(f"at_{name}", "u", -9, 9) for name, *_ in channels)
    action = tuple(ActionChannel(name, "u", *limits, mode, f"at_{name}") for name, mode, limits in channels)
    return SimpleNamespace(spec=RobotSpec("bench", 10, "base", state, action, ()))


def cartesian(names=("dx", "dy", "dz")):
    return robot(*((name, "delta", (-1, 1)) for name in names), ("gripper", "absolute", (0, 2)))


def at(*state):
    return Observation({}, np.array(state, np.float32), "go", 0.0)


def poll_until(teleop, observation, wanted):
    return until(lambda: wanted(given := teleop.poll(observation)) and given)


def calibrate(path, joints=JOINTS):
    """LeRobot's calibration file for `Servos`."""
    ranges = {"drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": 4000}
    path.write_text(json.dumps({joint: {"id": servo, **ranges} for servo, joint in enumerate(joints, 1)}))


class Servos:
    """Feetech STS3215 behind a serial port. With torque, one that is not `jammed` is at its goal at once."""

    def __init__(self, positions=POSITIONS):
        self.plugged, self.powered, self.is_open, self.pending = True, True, False, b""
        self.flowing, self.stuck = Event(), Event()
        self.flowing.set()
        self.registers = {servo: bytearray(256) for servo in range(1, len(positions) + 1)}
        self.jammed, self.writes, self.polls, self.path = set(), [], 0, [list(positions)]
        for memory, position in zip(self.registers.values(), positions, strict=True):
            for address, value in (_MODEL, 777), (_LIMIT, 4000), (_PRESENT, position):
                struct.pack_into("<H", memory, address, value)

    positions = property(lambda self: self._words(_PRESENT))
    goals = property(lambda self: self._words(_GOAL))
    speeds = property(lambda self: self._words(_SPEED))
    torques = property(lambda self: [memory[_TORQUE] for memory in self.registers.values()])

    def place(self, positions, torque):
        """As a hand or an earlier program leaves them."""
        for memory, position in zip(self.registers.values(), positions, strict=True):
            memory[_TORQUE] = torque
            for address in (_PRESENT, _GOAL) if torque else (_PRESENT,):
                struct.pack_into("<H", memory, address, position)
        self.path = [self.positions]

    def open(self, **settings):
        self.flush()
        self.is_open, self.pending = True, b""
        return self

    def close(self):
        self.is_open = False

    def flush(self):
        if not self.plugged:
            raise serial.SerialException("device disconnected")

    reset_input_buffer = flush

    def write(self, packet):
        if not self.flowing.is_set():
            self.stuck.set()
            assert self.flowing.wait(10)
        servo, length, instruction, *given = packet[2:-1]
        assert (list(packet[:2]), length, packet[-1]) == (
            [255, 255],
            len(given) + 2,
            ~sum(packet[2:-1]) & 255,
        )
        if not self.powered:
            return len(packet)
        if instruction == _WRITE:
            self._store([given[1:]], [servo], given[0])
        if instruction == _SYNC_WRITE:
            rows = np.reshape(given[2:], (-1, given[1] + 1))
            self._store(rows[:, 1:].tolist(), rows[:, 0].tolist(), given[0])
        for answering in {_SYNC_READ: given[2:], _SYNC_WRITE: []}.get(instruction, [servo]):
            reads = instruction in (_READ, _SYNC_READ)
            data = self.registers[answering][given[0] : sum(given[:2])] if reads else b""
            body = bytes([answering, len(data) + 2, 0, *data])
            self.pending += b"\xff\xff" + body + bytes([~sum(body) & 255])
        self.polls += instruction == _SYNC_READ
        return len(packet)

    def read(self, size):
        data, self.pending = self.pending[:size], self.pending[size:]
        return data

    def _store(self, rows, servos, address):
        for servo, data in zip(servos, rows, strict=True):
            memory = self.registers[servo]
            memory[address : address + len(data)] = data
            self.writes.append((servo, address, data))
            if memory[_TORQUE] and servo not in self.jammed:
                memory[_PRESENT : _PRESENT + 2] = memory[_GOAL : _GOAL + 2]
        if self.positions != self.path[-1]:
            self.path.append(self.positions)

    def _words(self, address):
        return [struct.unpack_from("<H", memory, address)[0] for memory in self.registers.values()]


class Webcam:
    """A lossless film that OpenCV decodes in a camera's place, one frame each time it is told to."""

    def __init__(self, path, pictures):
        import cv2

        self.path, self.settings, self.stamp, self.opens, self.captures = path, [], None, 0, 0
        self._film, self._frames, self._given, self._waits = path.with_suffix(".avi"), Semaphore(1), 1, 0
        film = cv2.VideoWriter(str(self._film), cv2.VideoWriter.fourcc(*"FFV1"), 30, pictures[0].shape[1::-1])
        for picture in pictures:
            film.write(np.ascontiguousarray(picture[..., ::-1]))
        film.release()
        self.plug()

    def plug(self):
        self.path.symlink_to(self._film)

    def unplug(self):
        self.path.unlink(missing_ok=True)
        self._given += 1
        self._frames.release()

    def advance(self, frames=1):
        """Returns once the reader has dealt with them, and asks for the next."""
        self._given += frames
        self._frames.release(frames)
        until(lambda: self._waits > self._given)

    def capture(self, real):
        """Around an open `cv2.VideoCapture`."""
        import cv2

        def read():
            self._waits += 1
            self._frames.acquire()
            return real.read() if self.path.exists() else (False, None)

        def release():
            real.release()
            self.captures -= 1

        def get(key):
            return self.stamp * 1000 if key == cv2.CAP_PROP_POS_MSEC and self.stamp else real.get(key)

        self.opens, self.captures = self.opens + 1, self.captures + 1
        return SimpleNamespace(
            isOpened=real.isOpened,
            read=read,
            release=release,
            get=get,
            set=lambda *s: self.settings.append(s),
        )
