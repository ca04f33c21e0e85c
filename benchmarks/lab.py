"""A robot's computer and a server's on one machine: two network namespaces, two small disks, three processes.

It needs a user, mount and network namespace of its own, and touches nothing outside them.
"""

import multiprocessing
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks import witness
from robot_rl.transport.keys import make_keys

ISOLATED = ["unshare", "--map-root-user", "--net", "--mount"]
_SERVER, _ROBOT = "192.0.2.1", "192.0.2.2"
_FORKS = multiprocessing.get_context("forkserver")
"""Restarts skip the imports, which would take most of a campaign's time."""


def _shell(line: str, *prefix: str) -> None:
    subprocess.run([*prefix, *line.split()], check=True)


class Lab:
    def __init__(self, folder: Path, recipe: list[str]) -> None:
        """`recipe` is its name and flags."""
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("this must run in a network namespace of its own")
        self.folder, self.disks = folder, {name: folder / f"{name}-disk" for name in ("learner", "actor")}
        self.run = self.disks["learner"] / "run"
        for name, megabytes in (("learner", 600), ("actor", 20)):
            self.disks[name].mkdir()
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", name, self.disks[name]], check=True
            )
        self._robots_network = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=-1, stdout=-1
        )
        self._robots_network.stdout.readline()
        _shell(f"ip link add name cable type veth peer name plug netns {self._robots_network.pid}")
        there = "nsenter", f"--net=/proc/{self._robots_network.pid}/ns/net"
        for prefix, device, address in (((), "cable", _SERVER), (there, "plug", _ROBOT)):
            _shell(f"ip address add {address}/24 dev {device}", *prefix)
            _shell(f"ip link set {device} up", *prefix)
        keys = make_keys(folder / "keys", ["robot"])
        learner, server = f"tcp://{_SERVER}:5555", f"tcp://{_SERVER}:5556"
        own = [
            "--link.keys",
            keys["robot"],
            "--link.spool",
            self.disks["actor"],
            "--console.enabled",
            "false",
        ]
        self._commands = {
            "learner": [
                "learner",
                *recipe,
                "--out",
                self.run,
                "--bind",
                learner,
                "--link.keys",
                keys["server"],
            ],
            "serve": ["serve", *recipe, "--bind", server, "--link.keys", keys["server"]],
            "actor": ["actor", *recipe, "--learner", learner, "--server", server, *own],
        }
        _FORKS.set_forkserver_preload(
            ["robot_rl.jobs.train", "robot_rl.runtime.learner", "torch._dynamo", "benchmarks.witness"]
        )
        self._processes = {name: self._start(name) for name in self._commands}
        self.exits: list[tuple[str, int]] = []
        """Of processes that nobody killed or hung up on."""
        self.hung_up: set[int] = set()

    def notes(self, kind: str) -> list[str]:
        return (self.folder / kind).read_text().split() if (self.folder / kind).exists() else []

    def wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
        """Meanwhile, a process that has ended is started again with the same command."""
        deadline = time.monotonic() + seconds
        while not until():
            if time.monotonic() > deadline:
                return False
            for name, process in self._processes.items():
                if process.exitcode is not None:
                    asked = process.exitcode == -signal.SIGKILL or process.pid in self.hung_up
                    self.exits += [(name, process.exitcode)] * (not asked)
                    self._processes[name] = self._start(name)
            time.sleep(0.05)
        return True

    def kill(self, name: str) -> None:
        self._processes[name].kill()
        self._processes[name].join()

    def hang_up(self, name: str) -> None:
        """As a closed terminal would."""
        self._signal(process := self._processes[name], signal.SIGHUP)
        self.hung_up.add(process.pid)
        process.join(120)

    @contextmanager
    def stalled(self, part: str) -> Iterator[None]:
        (flag := self.folder / f"stalled-{part}").touch()
        yield
        flag.unlink()

    @contextmanager
    def frozen(self, name: str) -> Iterator[None]:
        self._signal(process := self._processes[name], signal.SIGSTOP)
        yield
        self._signal(process, signal.SIGCONT)

    @contextmanager
    def unplugged(self) -> Iterator[None]:
        _shell("ip link set cable down")
        yield
        _shell("ip link set cable up")

    @contextmanager
    def full(self, name: str) -> Iterator[None]:
        ballast = self.disks[name] / "ballast"
        with suppress(OSError), ballast.open("wb", 0) as file:
            while True:
                file.write(bytes(2**20))
        yield
        ballast.unlink()

    def close(self) -> None:
        """As Ctrl-C would, the actor first."""
        for process in reversed(self._processes.values()):
            self._signal(process, signal.SIGINT)
            process.join(120)
            process.kill()
        self._robots_network.communicate()

    def _signal(self, process: multiprocessing.process.BaseProcess, number: int) -> None:
        if process.exitcode is None:
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)

    def _start(self, name: str) -> multiprocessing.process.BaseProcess:
        network = self._robots_network.pid if name == "actor" else os.getpid()
        arguments = [*map(str, self._commands[name])], self.folder / f"{name}.log", network
        process = _FORKS.Process(target=witness.run, args=arguments, daemon=True)
        process.start()
        return process
