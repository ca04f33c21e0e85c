"""Whole jobs on the slider, with a script at the console and time under the test's control."""

from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from robot_rl.actor.chunks import BaseActions
from robot_rl.actor.coach import HelpConfig, Start
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor, Pilot
from robot_rl.actor.view import View
from robot_rl.console.desk import Desk, Hand, Order
from robot_rl.console.takeover import Browser
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.data.recordings import open_recordings
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.loading import load_corrector
from robot_rl.recipes import evaluation, recording
from robot_rl.recipes import session as module
from robot_rl.recipes.rig import Rig
from robot_rl.recipes.scores import comparison
from robot_rl.recipes.scores import evaluation as score
from robot_rl.recipes.session import Session
from tests.fakes import SPEC, Chunks, Recorder, Slider, floats, images


class Clock(LockstepClock):
    """Passes for real time. Whenever anything sleeps, the operator's script takes a step."""

    lockstep = False

    def sleep_until(self, deadline):
        super().sleep_until(deadline)
        assert self.now() < 600, "the job is waiting for something that the script never does"
        next(self.script, None)


@pytest.fixture
def rig(recipe, monkeypatch):
    clock = Clock()
    time = SimpleNamespace(
        monotonic=clock.now, sleep=lambda seconds: clock.sleep_until(clock.now() + seconds)
    )
    monkeypatch.setattr(module, "time", time)
    recipe = replace(recipe, teleop=replace(recipe.teleop, name=f"{Browser.__module__}:Browser"))
    robot = Slider(clock)
    rig = Rig(recipe, robot, View(robot, {}), clock, Desk(10, ["dx"], "robot"))
    monkeypatch.setattr(recording, "open_rig", lambda *_, **__: nullcontext(rig))
    return rig


def actor_of(rig, action=(0.1, 0.3)):
    config = rig.recipe.actor
    base = BaseActions(config, MotionModel(SPEC), Chunks(2, action), 2)
    pilot = Pilot(base, load_corrector(rig.recipe.load_bundle(), rig.recipe.residual))
    return Actor(config, rig.recipe.safety, rig.view, rig.clock, pilot)


def press(rig, verb, phase=None, **fields):
    while phase and rig.desk.status.phase != phase:
        yield
    rig.desk.order(Order(verb, **fields))
    yield


def arm(rig):
    """The first press only lets the robot go to its starting pose."""
    yield from press(rig, "start", "waiting")


def drive(rig, ticks, let_go=True):
    for _ in range(ticks):
        rig.desk.hear("tab", Hand(True, [-1.0]), rig.clock.now())
        yield
    if let_go:
        rig.desk.hear("tab", Hand(False), rig.clock.now())


def idle(ticks):
    yield from range(ticks)


def play(rig, *steps, start=None, **fields):
    """Returns who had each recorded tick, by its initial, and the outcome."""
    rig.clock.script = (_ for step in (arm(rig), press(rig, "start", "waiting"), *steps) for _ in step)
    sink = Recorder()
    outcome = Session(rig, "test", Browser(rig.robot), sink).run(
        actor_of(rig), Episode(0, 0, **fields), start
    )
    initials = {"hold": ".", "policy": "p", "human": "h", "guide": "g"}
    return "".join(initials[tick.control] for tick in sink.ticks), outcome


def test_a_silent_link_holds_the_robot_within_200_ms_and_only_resume_hands_back(rig):
    steps = (
        idle(4),
        drive(rig, 3, let_go=False),
        idle(20),
        press(rig, "start"),
        idle(3),
        press(rig, "failure"),
    )
    controls, outcome = play(rig, *steps)
    assert (controls, outcome.human_ticks) == ("..ppphhh..pp.", 3)
    moves = [command[0] for command in rig.robot.commands]
    assert moves[5:30] == [-0.25] * 3 + [0] * 22, "held from 100 ms after the last word"


def test_a_pause_holds_against_policy_and_operator_and_stops_the_episodes_time(rig):
    steps = idle(3), press(rig, "pause"), drive(rig, 80), press(rig, "start"), idle(2), press(rig, "success")
    controls, outcome = play(rig, *steps)
    assert (controls, outcome.verdict) == ("..pp..p.", True)
    assert not any(command[0] for command in rig.robot.commands[4:85])


def test_at_the_time_limit_the_verdict_is_awaited_and_the_robot_is_left_alone(rig):
    controls, outcome = play(rig, idle(90), press(rig, "discard", "verdict"))
    assert (len(controls), len(rig.robot.commands), outcome.discarded) == (51, 51, True)


def test_stop_before_the_start_moves_and_records_nothing(rig):
    rig.desk.order(Order("stop"))
    assert (play(rig), rig.robot.commands) == (("", None), [])


def test_a_real_robot_is_not_even_reset_until_the_operator_says_start(rig):
    def look():
        yield from idle(20)
        seen.append((rig.robot.x, rig.desk.status.prompt))
        yield from arm(rig)
        seen.append((rig.robot.x, rig.robot.commands))
        yield from press(rig, "stop")

    seen, rig.robot.x, rig.clock.script = [], 3.0, look()
    Session(rig, "test", Browser(rig.robot)).run(actor_of(rig), Episode(0, 0))
    assert seen == [(3.0, "Stand clear. Start moves the robot to its starting pose"), (0.0, [])]


def test_a_verdict_does_not_set_off_the_next_reset(rig):
    def judge():
        yield from demonstrate(rig, 3, "success")
        yield from idle(40)
        seen.append(rig.robot.x)
        yield from press(rig, "stop")

    seen, rig.clock.script, session = [], judge(), Session(rig, "test", Browser(rig.robot))
    outcomes = [session.run(actor_of(rig), Episode(number, 0, True)) for number in range(2)]
    assert (outcomes[0].verdict, outcomes[1]) == (True, None)
    assert seen[0] < -0.5 and rig.robot.x == seen[0]


def test_a_hand_steers_a_walking_robot_and_a_lost_one_asks_it_to_stand(rig):
    steered = []
    rig.robot.steer = steered.append
    controls, _ = play(rig, idle(3), drive(rig, 2, let_go=False), idle(4), press(rig, "reset"))
    assert "h" not in controls, "the policy keeps the joints"
    assert list(dict.fromkeys(axes and tuple(axes) for axes in steered)) == [None, (-1, 0, 0), (0, 0, 0)]


def test_a_roll_in_is_flagged_counts_as_help_and_yields_to_a_takeover(rig):
    roll_in = [floats(0.2, 0)] * 4
    controls, outcome = play(rig, idle(6), press(rig, "success"), roll_in=roll_in)
    assert (controls, outcome.unassisted_success) == ("gggg..p.", False)
    assert play(rig, idle(0), drive(rig, 1), idle(3), press(rig, "reset"), roll_in=roll_in)[0] == "gh..p."


def test_on_a_real_robot_a_return_shows_the_moment_and_waits_to_be_driven_there(rig):
    def look():
        shown.append((rig.desk.picture["eye"].max(), rig.desk.status.prompt))
        yield

    shown, start = [], Start(0, picture=images(99))
    controls, _ = play(rig, idle(10), look(), drive(rig, 2), idle(3), press(rig, "reset"), start=start)
    assert controls == "hh..p."
    assert shown[0][0] == 99
    assert "Drive the robot to this moment" in shown[0][1]


def test_the_operator_as_guide_must_drive_the_first_ticks(rig):
    assert rig.recipe.help == HelpConfig(guide="operator")
    steps = idle(5), drive(rig, 2), idle(5), drive(rig, 1), idle(3), press(rig, "reset")
    assert play(rig, *steps, start=Start(0, guided=3))[0] == "hhh..p."


def demonstrate(rig, ticks, verb):
    yield from arm(rig)
    yield from press(rig, "start", "waiting")
    yield from drive(rig, ticks)
    yield from press(rig, verb)


def test_the_last_recording_can_be_redone_and_a_later_sitting_goes_on(rig, tmp_path):
    def sitting():
        yield from demonstrate(rig, 3, "success")
        with closing(EpisodeStore(tmp_path / "demos/episodes.sqlite")) as store:
            assert len(store.outcomes()) == 1, "safe once saved"
        yield from demonstrate(rig, 4, "success")
        yield from press(rig, "discard", "finished")
        yield from demonstrate(rig, 5, "success")
        yield from press(rig, "start", "finished")
        yield from demonstrate(rig, 6, "success")
        yield from press(rig, "stop", "waiting")

    rig.clock.script = sitting()
    first, second = (recording.record(rig.recipe, wanted, tmp_path / "demos") for wanted in (2, 9))
    assert (first.episodes, first.discarded, second.episodes) == (2, 1, 3)
    assert [episode.length for episode in open_recordings(first.run).episodes] == [4, 6, 7]


def test_a_training_run_is_not_recorded_into(rig, tmp_path):
    with pytest.raises(InputError, match="holds a training run"):
        recording.record(rig.recipe, 1, tmp_path)


def test_a_person_judges_two_policies_in_turn_and_a_takeover_is_a_failure(rig):
    def judge():
        for number in range(13):
            yield from arm(rig)
            yield from press(rig, "start", "waiting")
            yield from idle(4)
            forwards = rig.robot.x > 0
            order.append(forwards)
            yield from drive(rig, 2 * (order.count(True) == 3 and forwards))
            yield from press(rig, "discard" if number == 11 else "success" if forwards else "failure")
        yield from press(rig, "start", "finished")

    order, rig.clock.script = [], judge()
    actors = [actor_of(rig, (way, 0)) for way in (0.1, -0.1)]
    trials = evaluation._try(rig, actors, 6, "test", Browser(rig.robot))
    result = comparison(*map(score, trials, actors), *trials)
    assert all(sum(order[first : first + 2]) == 1 for first in range(0, 12, 2))
    assert (result.episodes, result.success, result.against.success) == (6, 5 / 6, 0)
    assert (result.wins, result.losses, result.p_value) == (5, 0, 2 / 2**5)
