"""Feetech servos at the far end of a pseudo-terminal, which LeRobot's bus opens as a serial port."""

import json
import os
import select
import struct
import tty
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

import numpy as np

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
POSITIONS = (2100, 2200, 2300, 1900, 1800, 3000)
_MODEL, _LIMIT, _TORQUE, _GOAL, _SPEED, _PRESENT = 3, 11, 40, 42, 46, 56
_READ, _WRITE, _SYNC_READ, _SYNC_WRITE = 2, 3, 0x82, 0x83


def calibrate(path, joints=JOINTS):
    """LeRobot's calibration file for `Servos`."""
    ranges = {"drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": 4000}
    path.write_text(json.dumps({joint: {"id": servo, **ranges} for servo, joint in enumerate(joints, 1)}))


class Servos:
    """STS3215 behind the link `port`. With torque, one that is not `jammed` is at its goal at once."""

    def __init__(self, port, positions=POSITIONS):
        self._port, self.powered, self.answering, self.garbled = port, True, True, 0
        self.flowing, self.stuck = Event(), Event()
        self.flowing.set()
        self.registers = {servo: bytearray(256) for servo in range(1, len(positions) + 1)}
        self.jammed, self.writes, self.polls, self.path = set(), [], 0, [list(positions)]
        for memory, position in zip(self.registers.values(), positions, strict=True):
            for address, value in (_MODEL, 777), (_LIMIT, 4000), (_PRESENT, position):
                struct.pack_into("<H", memory, address, value)
        self.plugged = True

    positions = property(lambda self: self._words(_PRESENT))
    goals = property(lambda self: self._words(_GOAL))
    speeds = property(lambda self: self._words(_SPEED))
    torques = property(lambda self: [memory[_TORQUE] for memory in self.registers.values()])

    @property
    def plugged(self):
        return self._port.is_symlink()

    @plugged.setter
    def plugged(self, wanted):
        if wanted and not self.plugged:
            master, self._held = os.openpty()
            tty.setraw(self._held)
            self._terminal = os.fstat(self._held).st_rdev
            self._port.symlink_to(os.ttyname(self._held))
            self._thread = Thread(target=self._serve, args=[master], daemon=True)
            self._thread.start()
        elif self.plugged and not wanted:
            self._port.unlink()
            self.flowing.set()
            self._thread.join()

    @property
    def is_open(self):
        """Whether the driver holds the port, even one that was unplugged under it."""
        for link in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                if int(link.name) != self._held and link.stat().st_rdev == self._terminal:
                    return True
        return False

    def place(self, positions, torque):
        """As a hand or an earlier program leaves them."""
        for memory, position in zip(self.registers.values(), positions, strict=True):
            memory[_TORQUE] = torque
            for address in (_PRESENT, _GOAL) if torque else (_PRESENT,):
                struct.pack_into("<H", memory, address, position)
        self.path = [self.positions]

    def _serve(self, master):
        pending = b""
        while self.plugged:
            if select.select([master], [], [], 0.02)[0]:
                pending += os.read(master, 4096)
            while len(pending) > 3 and len(pending) >= (size := pending[3] + 4):
                packet, pending = pending[:size], pending[size:]
                if not self.flowing.is_set():
                    self.stuck.set()
                    self.flowing.wait()
                if self.answering:
                    os.write(master, self._answer(packet))
        held, self._held = self._held, None
        os.close(held)
        os.close(master)

    def _answer(self, packet):
        servo, _, instruction, *given = packet[2:-1]
        assert (packet[:2], packet[-1]) == (b"\xff\xff", ~sum(packet[2:-1]) & 255)
        if instruction == _WRITE:
            self._store([given[1:]], [servo], given[0])
        if instruction == _SYNC_WRITE:
            rows = np.reshape(given[2:], (-1, given[1] + 1))
            self._store(rows[:, 1:].tolist(), rows[:, 0].tolist(), given[0])
        answer, reads = b"", instruction in (_READ, _SYNC_READ)
        for asked in {_SYNC_READ: given[2:], _SYNC_WRITE: []}.get(instruction, [servo]):
            data = self.registers[asked][given[0] : sum(given[:2])] if reads else b""
            body = bytes([asked, len(data) + 2, 0, *data])
            answer += b"\xff\xff" + body + bytes([~sum(body) & 255])
        if answer and self.garbled:
            answer, self.garbled = answer[:-1] + bytes([answer[-1] ^ 255]), self.garbled - 1
        self.polls += instruction == _SYNC_READ
        return answer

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


class Ports(dict):
    """The servos on each port, which is a link of that name in `folder`."""

    def __init__(self, folder):
        self._folder = folder

    def plug(self, name, positions=POSITIONS):
        if name in self:
            self[name].plugged = False
        self[name] = Servos(self._folder / name, positions)
        return self[name]

    def patient(self, bus):
        """Before each exchange: a busy machine must not look like a dead bus, nor a dead bus take long."""
        servos = self[bus.port]
        servos.answering = servos.powered
        bus._bus.set_timeout(60 if servos.answering else 0.002)
        return bus._bus
