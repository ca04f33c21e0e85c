"""A robot that cannot be left on its last command is told to rest."""

import pytest

from robot_rl.actor.config import ActorConfig
from robot_rl.actor.cropping import CroppedRobot
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.clock import LockstepClock
from tests.fakes import Operator, Slider, floats

STRIDE, HOLD = [0.125, 0.25], [0, 0.25]


class Walker(Slider):
    def rest(self):
        self.commands.append("rest")
        self.grip = 0.0


class Pausing:
    """From the first tick on, for two."""

    discarded, interrupted, seen = False, False, 0

    def stopped(self):
        return False

    @property
    def suspended(self):
        return self.seen in (1, 2)

    def saw(self, moment):
        self.seen += 1


def run(robot, dry_run=False, **episode):
    actor = Actor(
        ActorConfig(max_ticks=1), SafetyConfig(dry_run=dry_run), CroppedRobot(robot, {}), robot.clock, None
    )
    actor.run(Episode(0, 0, **{"teleop": Operator({0: floats(*STRIDE)})} | episode))
    return robot.commands


def test_it_rests_before_the_operator_is_asked_for_a_verdict():
    robot = Walker(LockstepClock())

    class Judging(Operator):
        def verdict(self):
            robot.commands.append("verdict")

    assert run(robot, teleop=Judging({0: floats(*STRIDE)})) == [STRIDE, HOLD, "rest", "verdict"]


def test_it_rests_after_an_interrupt():
    robot = Walker(LockstepClock())

    def interrupt():
        if robot.commands:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(robot, stop=interrupt)
    assert robot.commands == [STRIDE, HOLD, "rest"]


def test_it_rests_through_a_pause_and_is_not_sent_back_to_its_last_command():
    assert run(Walker(LockstepClock()), supervisor=Pausing()) == [STRIDE, "rest", "rest", [0, 0], "rest"]
    assert run(Slider(LockstepClock()), supervisor=Pausing()) == [STRIDE, HOLD, HOLD, HOLD]


def test_a_dry_run_does_not_tell_it_to():
    assert run(Walker(LockstepClock()), dry_run=True, supervisor=Pausing()) == []
