"""Whole jobs on the slider, with a script at the console and time under the test's control."""

from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.cropping import CroppedRobot
from robot_rl.actor.curriculum import HelpConfig, Start
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor, PolicyStack
from robot_rl.console.state import Command, ConsoleState, TeleopMessage
from robot_rl.console.takeover import Browser
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.data.recordings import open_recordings
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs import eval as evaluation
from robot_rl.jobs import record as recording
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.reporting.statistics import comparison
from robot_rl.reporting.statistics import evaluation as score
from robot_rl.runtime.robot import RobotRuntime
from robot_rl.runtime.session import Session
from tests.fakes import SPEC, Chunks, Recorder, Slider, floats, images


class Clock(LockstepClock):
    """Passes for real time. Whenever anything sleeps, the operator's script takes a step."""

    lockstep = False

    def sleep_until(self, deadline):
        super().sleep_until(deadline)
        assert self.now() < 600, "the job is waiting for something that the script never does"
        next(self.script, None)


@pytest.fixture
def runtime(recipe, monkeypatch):
    clock = Clock()
    time = SimpleNamespace(
        monotonic=clock.now, sleep=lambda seconds: clock.sleep_until(clock.now() + seconds)
    )
    for module in ("panel", "session", "supervisor"):
        monkeypatch.setattr(f"robot_rl.runtime.{module}.time", time)
    recipe = replace(recipe, teleop=replace(recipe.teleop, name=f"{Browser.__module__}:Browser"))
    robot = Slider(clock)
    runtime = RobotRuntime(recipe, robot, CroppedRobot(robot, {}), clock, ConsoleState(10, ["dx"], "robot"))
    monkeypatch.setattr(recording, "open_runtime", lambda *_, **__: nullcontext(runtime))
    return runtime


def actor_of(runtime, action=(0.1, 0.3)):
    config = runtime.recipe.actor
    base = BasePolicyClient(config, MotionModel(SPEC), Chunks(2, action), 2)
    policy_stack = PolicyStack(base, load_controller(runtime.recipe.load_bundle(), runtime.recipe.residual))
    return Actor(config, runtime.recipe.safety, runtime.view, runtime.clock, policy_stack)


def press(runtime, verb, phase=None, **fields):
    while phase and runtime.console.status.phase != phase:
        yield
    runtime.console.submit(Command(verb, **fields))
    yield


def arm(runtime):
    """The first press only lets the robot go to its starting pose."""
    yield from press(runtime, "start", "waiting")


def drive(runtime, ticks, let_go=True):
    for _ in range(ticks):
        runtime.console.hear("tab", TeleopMessage(True, [-1.0]), runtime.clock.now())
        yield
    if let_go:
        runtime.console.hear("tab", TeleopMessage(False), runtime.clock.now())


def idle(ticks):
    yield from range(ticks)


def play(runtime, *steps, start=None, **fields):
    """Returns who had each recorded tick, by its initial, and the outcome."""
    runtime.clock.script = (
        _ for step in (arm(runtime), press(runtime, "start", "waiting"), *steps) for _ in step
    )
    sink = Recorder()
    outcome = Session(runtime, "test", Browser(runtime.robot), sink).run(
        actor_of(runtime), Episode(0, 0, **fields), start
    )
    initials = {"hold": ".", "policy": "p", "human": "h", "guide": "g"}
    return "".join(initials[tick.control] for tick in sink.ticks), outcome


def test_a_silent_link_holds_the_robot_within_200_ms_and_only_resume_hands_back(runtime):
    steps = (
        idle(4),
        drive(runtime, 3, let_go=False),
        idle(20),
        press(runtime, "start"),
        idle(3),
        press(runtime, "failure"),
    )
    controls, outcome = play(runtime, *steps)
    assert (controls, outcome.human_ticks) == ("..ppphhh..pp.", 3)
    moves = [command[0] for command in runtime.robot.commands]
    assert moves[5:30] == [-0.25] * 3 + [0] * 22, "held from 100 ms after the last word"


def test_a_pause_holds_against_policy_and_operator_and_stops_the_episodes_time(runtime):
    steps = (
        idle(3),
        press(runtime, "pause"),
        drive(runtime, 80),
        press(runtime, "start"),
        idle(2),
        press(runtime, "success"),
    )
    controls, outcome = play(runtime, *steps)
    assert (controls, outcome.verdict) == ("..pp..p.", True)
    assert not any(command[0] for command in runtime.robot.commands[4:85])


def test_at_the_time_limit_the_verdict_is_awaited_and_the_robot_is_left_alone(runtime):
    controls, outcome = play(runtime, idle(90), press(runtime, "discard", "verdict"))
    assert (len(controls), len(runtime.robot.commands), outcome.discarded) == (51, 51, True)


def test_stop_before_the_start_moves_and_records_nothing(runtime):
    runtime.console.submit(Command("stop"))
    assert (play(runtime), runtime.robot.commands) == (("", None), [])


def test_a_real_robot_is_not_even_reset_until_the_operator_says_start(runtime):
    def look():
        yield from idle(20)
        seen.append((runtime.robot.x, runtime.console.status.prompt))
        yield from arm(runtime)
        seen.append((runtime.robot.x, runtime.robot.commands))
        yield from press(runtime, "stop")

    seen, runtime.robot.x, runtime.clock.script = [], 3.0, look()
    Session(runtime, "test", Browser(runtime.robot)).run(actor_of(runtime), Episode(0, 0))
    assert seen == [(3.0, "Stand clear. Start moves the robot to its starting pose"), (0.0, [])]


def test_a_verdict_does_not_set_off_the_next_reset(runtime):
    def judge():
        yield from demonstrate(runtime, 3, "success")
        yield from idle(40)
        seen.append(runtime.robot.x)
        yield from press(runtime, "stop")

    seen, runtime.clock.script, session = [], judge(), Session(runtime, "test", Browser(runtime.robot))
    outcomes = [session.run(actor_of(runtime), Episode(number, 0, True)) for number in range(2)]
    assert (outcomes[0].verdict, outcomes[1]) == (True, None)
    assert seen[0] < -0.5 and runtime.robot.x == seen[0]


def test_a_hand_steers_a_walking_robot_and_a_lost_one_asks_it_to_stand(runtime):
    steered = []
    runtime.robot.steer = steered.append
    controls, _ = play(runtime, idle(3), drive(runtime, 2, let_go=False), idle(4), press(runtime, "reset"))
    assert "h" not in controls, "the policy keeps the joints"
    assert list(dict.fromkeys(axes and tuple(axes) for axes in steered)) == [None, (-1, 0, 0), (0, 0, 0)]


def test_a_roll_in_is_flagged_counts_as_help_and_yields_to_a_takeover(runtime):
    roll_in = [floats(0.2, 0)] * 4
    controls, outcome = play(runtime, idle(6), press(runtime, "success"), roll_in=roll_in)
    assert (controls, outcome.unassisted_success) == ("gggg..p.", False)
    assert (
        play(runtime, idle(0), drive(runtime, 1), idle(3), press(runtime, "reset"), roll_in=roll_in)[0]
        == "gh..p."
    )


def test_on_a_real_robot_a_return_shows_the_moment_and_waits_to_be_driven_there(runtime):
    def look():
        shown.append((runtime.console.picture["eye"].max(), runtime.console.status.prompt))
        yield

    shown, start = [], Start(0, picture=images(99))
    controls, _ = play(
        runtime, idle(10), look(), drive(runtime, 2), idle(3), press(runtime, "reset"), start=start
    )
    assert controls == "hh..p."
    assert shown[0][0] == 99
    assert "Drive the robot to this moment" in shown[0][1]


def test_the_operator_as_guide_must_drive_the_first_ticks(runtime):
    assert runtime.recipe.help == HelpConfig(guide="operator")
    steps = idle(5), drive(runtime, 2), idle(5), drive(runtime, 1), idle(3), press(runtime, "reset")
    assert play(runtime, *steps, start=Start(0, guided=3))[0] == "hhh..p."


def demonstrate(runtime, ticks, verb):
    yield from arm(runtime)
    yield from press(runtime, "start", "waiting")
    yield from drive(runtime, ticks)
    yield from press(runtime, verb)


def test_the_last_recording_can_be_redone_and_a_later_sitting_goes_on(runtime, tmp_path):
    def sitting():
        yield from demonstrate(runtime, 3, "success")
        with closing(EpisodeStore(tmp_path / "demos/episodes.sqlite")) as store:
            assert len(store.outcomes()) == 1, "safe once saved"
        yield from demonstrate(runtime, 4, "success")
        yield from press(runtime, "discard", "finished")
        yield from demonstrate(runtime, 5, "success")
        yield from press(runtime, "start", "finished")
        yield from demonstrate(runtime, 6, "success")
        yield from press(runtime, "stop", "waiting")

    runtime.clock.script = sitting()
    first, second = (recording.record(runtime.recipe, wanted, tmp_path / "demos") for wanted in (2, 9))
    assert (first.episodes, first.discarded, second.episodes) == (2, 1, 3)
    assert [episode.length for episode in open_recordings(first.run).episodes] == [4, 6, 7]


def test_a_training_run_is_not_recorded_into(runtime, tmp_path):
    with pytest.raises(InputError, match="holds a training run"):
        recording.record(runtime.recipe, 1, tmp_path)


def test_a_person_judges_two_policies_in_turn_and_a_takeover_is_a_failure(runtime):
    def judge():
        for number in range(13):
            yield from arm(runtime)
            yield from press(runtime, "start", "waiting")
            yield from idle(4)
            forwards = runtime.robot.x > 0
            order.append(forwards)
            yield from drive(runtime, 2 * (order.count(True) == 3 and forwards))
            yield from press(runtime, "discard" if number == 11 else "success" if forwards else "failure")
        yield from press(runtime, "start", "finished")

    order, runtime.clock.script = [], judge()
    actors = [actor_of(runtime, (way, 0)) for way in (0.1, -0.1)]
    trials = evaluation.run_trials(runtime, actors, 6, "test", Browser(runtime.robot))
    result = comparison(*(score(side, 0, 0, None) for side in trials), *trials)
    assert all(sum(order[first : first + 2]) == 1 for first in range(0, 12, 2))
    assert (result.episodes, result.success, result.against.success) == (6, 5 / 6, 0)
    assert (result.wins, result.losses, result.p_value) == (5, 0, 2 / 2**5)
