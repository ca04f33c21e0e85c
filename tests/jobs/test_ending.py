"""However a recording ends, the robot is held and then closed, and what was recorded stays."""

import errno
import os
import signal
import time
from contextlib import closing, suppress
from typing import ClassVar

import pytest

from robot_rl.cli.main import main
from robot_rl.core.types import TeleopInput
from robot_rl.data import write_queue
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.record import record
from robot_rl.recipes.loader import load_recipe
from tests.fakes import Slider, Succeeding, floats


class Noted(Slider, Succeeding):
    notes: ClassVar[list] = []

    def command(self, action):
        super().command(action)
        self.notes.append(float(action[0]))

    def close(self):
        self.notes.append("closed")


class Operator:
    def __init__(self, robot, signal=0):
        self.robot, self.signal = robot, signal

    def begin(self, seed, demonstrate):
        pass

    def poll(self, observation):
        if self.signal and len(self.robot.commands) == 3:
            os.kill(os.getpid(), self.signal)
        return TeleopInput(floats(0.25, 0), end_episode=len(self.robot.commands) == 5)

    def verdict(self):
        return True

    def close(self):
        if self.signal:
            os.kill(os.getpid(), signal.SIGINT)  # An impatient hand.
        self.robot.notes.append("let go")


class Swallowing(Operator):
    def poll(self, observation):
        if len(self.robot.commands) == 3:
            self.swallow()
            time.sleep(10)
        return super().poll(observation)

    def swallow(self):
        with suppress(BaseException):
            signal.raise_signal(signal.SIGINT)


class Finalising(Swallowing):
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def swallow(self):
        self.Garbage()


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.setattr(Noted, "notes", [])
    (tmp_path / "cell.toml").write_text(f"""
        clock = "lockstep"
        console.enabled = false
        robot.class = "{__name__}:Noted"
        teleop.class = "{__name__}:Operator"
    """)
    return tmp_path / "cell.toml"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_every_signal_ends_on_a_hold_and_closes_the_robot(number, cell, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    before = signal.signal(number, signal.SIG_DFL)
    with pytest.raises(KeyboardInterrupt):
        record(load_recipe(cell, {"teleop.options.signal": int(number)}), 1, tmp_path / "run")
    assert Noted.notes == [0.25, 0.25, 0.25, 0, "let go", "closed"]
    assert signal.signal(number, before) == signal.SIG_DFL


@pytest.mark.parametrize("operator", ["Swallowing", "Finalising"])
def test_a_swallowed_interrupt_still_ends_a_command(operator, cell, tmp_path):
    cell.write_text(cell.read_text().replace(":Operator", f":{operator}"))
    assert main(["record", str(cell), "--episodes", "1", "--out", str(tmp_path / "run")]) == 130
    assert Noted.notes == [0.25, 0.25, 0.25, 0, "let go", "closed"]


def test_a_full_disk_pauses_a_recording_and_loses_nothing(cell, tmp_path, monkeypatch, caplog):
    add = EpisodeStore.add_tick

    def add_if_there_is_room(store, tick):
        if tick.index >= 2 and "The robot is paused" not in caplog.text:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        add(store, tick)

    monkeypatch.setattr(EpisodeStore, "add_tick", add_if_there_is_room)
    monkeypatch.setattr(write_queue, "_RETRY", 0.0)
    assert record(load_recipe(cell), 2, tmp_path / "run").episodes == 2
    assert "No space left" in caplog.text
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        assert [tick.index for tick in store.ticks()] == [*range(6)] * 2
