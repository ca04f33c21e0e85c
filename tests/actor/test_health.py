"""Sensors, motors and drivers that go wrong in the middle of an episode."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from robot_rl.actor import watchdog
from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.config import ActorConfig
from robot_rl.actor.cropping import CroppedRobot
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor, PolicyStack
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.clock import LockstepClock
from robot_rl.core.ending import ending_in_order
from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.motion import MotionModel
from robot_rl.data.logs import run_log
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.parts import ResidualConfig, blank_bundle
from tests.fakes import Chunks, Joints, Operator, Recorder, floats

NAN = np.full((16, 16, 3), np.nan, np.float32)
SPOILERS = {
    "stale_observation": lambda seen, first: replace(seen, captured_at=-1.0),
    "non_finite_state": lambda seen, first: replace(seen, state=seen.state * np.nan),
    "bad_frame": lambda seen, first: replace(seen, images={"eye": NAN}),
    "bad_frame, missing": lambda seen, first: replace(seen, images={}),
    "frozen_frame": lambda seen, first: replace(seen, images=first.images),
}


class Faulty(Joints):
    def __init__(self, kind="", ticks=(), seconds=0.0):
        super().__init__(LockstepClock())
        self.spoil, self.ticks, self.seconds, self.first, self.looks = (
            SPOILERS.get(kind),
            ticks,
            seconds,
            None,
            -1,
        )

    def observe(self):
        seen, self.looks = super().observe(), self.looks + 1
        self.first = self.first or (seen if self.looks in self.ticks else None)
        return self.spoil(seen, self.first) if self.spoil and self.looks in self.ticks else seen

    def command(self, action):
        super().command(action)
        self.clock.sleep_until(self.clock.now() + self.seconds * (self.looks in self.ticks))


def demonstrate(robot):
    hand, sink = Operator({tick: floats(tick + 1, 0, 50) for tick in range(60)}), Recorder()
    hand.verdict = lambda: True
    actor = Actor(ActorConfig(max_ticks=60), SafetyConfig(), robot, robot.clock, None)
    return actor.run(Episode(0, 0, True, hand, sink)), sink.ticks


@pytest.mark.parametrize("kind", SPOILERS)
def test_a_sensor_that_fails_holds_the_robot_and_discards_the_episode(kind):
    outcome, ticks = demonstrate(robot := Faulty(kind, range(10, 99)))
    assert (outcome.discarded, outcome.verdict) == (True, None)
    assert "camera" in outcome.fault or "state" in outcome.fault
    assert ticks[-1].violations == [kind.partition(",")[0]]
    assert outcome.ticks < 30 and robot.commands[-9:] == [robot.commands[-1]] * 9


@pytest.mark.parametrize("kind", SPOILERS)
@pytest.mark.parametrize("first", [1, 20])
def test_a_moments_glitch_costs_no_demonstration(kind, first):
    outcome, ticks = demonstrate(robot := Faulty(kind, range(first, first + 3)))
    assert (outcome.discarded, outcome.verdict, robot.commands[-1][0]) == (False, True, 60)
    episode = type("Stored", (), {"length": len(ticks), "ticks": lambda _: ticks})()
    assert np.isfinite(run_log(episode, robot.spec).states).all()


def test_a_demonstration_whose_first_reading_is_late_can_be_learned_from():
    outcome, ticks = demonstrate(robot := Faulty("stale_observation", {0}))
    assert (outcome.verdict, ticks[0].executed) == (True, None)
    episode = type("Stored", (), {"length": len(ticks), "ticks": lambda _: ticks})()
    assert run_log(episode, robot.spec).executed[:2].tolist() == [[0, 0, 50], [2, 0, 50]]


def test_a_sensor_that_keeps_flickering_discards_the_episode():
    assert "in 30 of 61 ticks" in demonstrate(Faulty("stale_observation", range(1, 60, 2)))[0].fault


def test_a_camera_that_never_gave_a_sound_frame_is_named_before_any_command():
    with pytest.raises(InputError, match="'eye' gave float32"):
        demonstrate(robot := Faulty("bad_frame", {0}))
    assert not robot.commands


def test_a_demonstration_at_half_its_rate_is_discarded():
    assert "15 ticks a second in place of 30" in demonstrate(Faulty("", range(99), 1 / 15))[0].fault


def test_a_joint_that_stops_following_discards_the_demonstration():
    class Limp(Joints):
        def command(self, action):
            super().command(action)
            self.pose = np.minimum(action, floats(10, 180, 100))

    assert demonstrate(Limp(LockstepClock()))[0].fault.startswith("shoulder does not follow")


def test_a_driver_that_reuses_its_arrays_is_recorded_as_it_was():
    class Thrifty(Joints):
        def command(self, action):
            self.pose[:] = action

    _, ticks = demonstrate(Thrifty(LockstepClock()))
    assert [(tick.state[0], tick.executed[0]) for tick in ticks[:60]] == [(i, i + 1) for i in range(60)]


def test_no_chunk_from_before_a_stall_is_executed():
    robot, sink, config = Faulty("", {10}, 3.0), Recorder(), ActorConfig(delay=1, max_ticks=30)
    base = BasePolicyClient(config, MotionModel(robot.spec), Chunks(1, (170, 0, 50)), 1)
    controller = load_controller(blank_bundle(robot.describe(camera=False)), ResidualConfig())
    Actor(config, SafetyConfig(), robot, robot.clock, PolicyStack(base, controller)).run(
        Episode(0, 0, sink=sink)
    )
    assert [(tick.control, tick.violations) for tick in sink.ticks[11:]] == [("hold", ["stalled"])]
    assert "stalled" in sink.outcome.fault


def test_a_driver_that_hangs_is_named_and_then_ends_the_job(monkeypatch):
    monkeypatch.setattr(watchdog, "_SILENT_S", 0.05)
    robot, told = Joints(LockstepClock()), []
    robot.observe = lambda: time.sleep(60)
    with (
        ending_in_order(),
        closing(watchdog.Watchdog(0.2, told.append)) as watching,
        pytest.raises(LinkError, match=r"not returned from observe\(\) for 0.2 s"),
    ):
        CroppedRobot(robot, {}, watching).observe()
    assert told == ["the robot's driver does not answer: observe() has not returned"]
