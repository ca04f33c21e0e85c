"""Unattended practice, from the demonstrations to the call for a person."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from robot_rl.console.state import Command, TeleopMessage
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.types import TeleopInput
from robot_rl.data.recordings import open_recordings
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.record import record_on
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime import panel, practice, session, supervisor
from robot_rl.runtime.unattended import notify, open_resets
from robot_rl.transport.messages import Join
from tests.fakes import SPEC, floats, slider_bundle
from tests.runtime.drawer import Script, run, runtime_of, writing_to


@pytest.fixture
def recipe_with(tmp_path):
    slider_bundle().save(tmp_path / "start")
    (path := tmp_path / "drawer.toml").write_text('robot.class = "tests.runtime.drawer:Drawer"')
    keys = {
        "bundle": tmp_path / "start",
        "clock": "lockstep",
        "reward.class": "tests.runtime.drawer:Openness",
        "encoder.fit": False,
        "actor": {"max_ticks": 11, "exploration": 0.0},
        "done.frames": 2,
        "learner": {"updates_per_tick": 0, "warm_up_updates": 0},
        "practice": {"demonstrations": 1, "episodes": 30, "test_every": 0},
        "safety.workspace.x": [-1.0, 2.0],
        "unattended": {"enabled": True, "failures": 3, "command": writing_to(tmp_path / "calls")},
        "unattended.script": [{"x": 0.0}],
    }
    return lambda changes={}: load_recipe(path, keys | changes)


def marks(outcomes):
    """d is a demonstration and r a reset. The operator's verdicts are + and -, and the model's y and n."""
    return "".join(
        "d"
        if o.demonstration
        else "r"
        if o.reset
        else "?"
        if o.verdict is None
        else "-+ny"[o.verdict + 2 * (o.judge == "model")]
        for o in outcomes
    )


def called(tmp_path):
    return (tmp_path / "calls").read_text().splitlines() if (tmp_path / "calls").exists() else []


def test_the_robot_goes_on_alone_once_the_done_has_its_record(recipe_with, tmp_path):
    runtime, looks = runtime_of(recipe_with({"practice.episodes": 8, "done.record": 0}), LockstepClock()), []
    script = Script(runtime.robot)
    outcomes = run(runtime, script, tmp_path / "run", lambda _: looks.append(script.looks))
    assert marks(outcomes) == "d+++++yryryr"
    assert looks[4] == looks[-1], "the operator has left"
    assert runtime.robot.resets == 9
    assert abs(runtime.robot.x) < 0.02
    assert all(o.discarded for o in outcomes if o.reset)
    assert not called(tmp_path)
    assert [e.success for e in open_recordings(str(tmp_path / "run")).episodes] == [True] * 6 + [None] * 3
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        reset = list(store.episode("robot", 7))
    assert {tick.control for tick in reset[:-1]} == {"guide"}
    assert reset[0].executed == pytest.approx([-0.4, 0.5]), "it keeps its grip, and the step limit"


def test_it_stays_attended_while_the_done_is_wrong_or_unless_it_is_asked(recipe_with, tmp_path):
    runtime = runtime_of(recipe_with({"practice.episodes": 8}), LockstepClock())
    script = Script(runtime.robot)

    def between(count):
        script.verdict = (
            (lambda: runtime.robot.lay_out() or False)
            if count == 4
            else script.__class__.verdict.__get__(script)
        )

    assert marks(run(runtime, script, tmp_path / "wrong", between)) == "d++++-+++"
    runtime = runtime_of(recipe_with({"practice.episodes": 7, "unattended.enabled": False}), LockstepClock())
    assert marks(run(runtime, Script(runtime.robot), tmp_path / "unasked")) == "d" + "+" * 7


@pytest.mark.parametrize(
    ("trouble", "following", "reason"),
    [
        ("jammed", "nrnrn", "it is stuck: 3 episodes in a row have failed"),
        ("covered", "?", "the camera 'eye' is covered"),
        ("slow", "?", "it has been held for 60 s: slow"),
        ("flaring", "yryry", "the learned done looks wrong in 3 of the last 4 episodes"),
        ("colliding", "nnn", "3 episodes in a row ended in a fault: reflex"),
    ],
)
def test_it_stops_and_says_why(recipe_with, tmp_path, trouble, following, reason):
    runtime = runtime_of(recipe_with(), LockstepClock())
    outcomes = run(
        runtime, Script(runtime.robot), tmp_path / "run", lambda n: setattr(runtime.robot, trouble, n > 5)
    )
    assert marks(outcomes) == "d+++++yr" + following
    assert reason in outcomes[-1].call
    assert runtime.console.status.call == outcomes[-1].call
    assert called(tmp_path) == [f"robot-rl: robot needs a person: {outcomes[-1].call}"]
    assert all(o.discarded for o in outcomes[8:]) == (trouble in ("covered", "slow", "flaring"))


def test_it_recovers_from_a_fault_goes_on_after_an_answer_and_stops_in_time(recipe_with, tmp_path):
    runtime = runtime_of(recipe_with({"unattended.hours": 2 / 3600}), LockstepClock())
    clock, robot = runtime.clock, runtime.robot

    def between(count):
        robot.colliding, robot.jammed = count == 5, robot.jammed or count == 6

    outcomes = run(runtime, Script(robot, calls=5), tmp_path / "run", between)
    assert marks(outcomes) == "d+++++nnrn" + "yryr", clock.now()
    assert [o.call[:12] for o in outcomes if o.call] == ["it is stuck:", "it has pract"]


def test_a_recording_puts_the_scene_back(recipe_with, tmp_path):
    runtime = runtime_of(recipe_with(), LockstepClock())
    shutting = Script(runtime.robot)
    shutting.verdict = lambda: True
    shutting.poll = lambda seen: TeleopInput(floats(-0.3, 0.25), seen.state[1] < 0.1)
    runtime.robot.x = runtime.robot.setpoint = 1.5
    record_on(runtime, shutting, 1, RunFolder(tmp_path / "shut"))
    keys = {"practice.episodes": 7, "unattended.script": [], "unattended.recording": tmp_path / "shut"}
    runtime = runtime_of(recipe_with(keys), LockstepClock())
    assert marks(run(runtime, Script(runtime.robot), tmp_path / "run")) == "d+++++yryr"
    assert (runtime.robot.x, runtime.robot.grip) == pytest.approx((0, 0.25), abs=0.03)


def test_the_task_and_its_undoing_swap_on_success_and_stay_on_failure(recipe_with, tmp_path):
    keys = {"unattended.script": [], "unattended.backward": "stop", "practice.demonstrations": 2}
    runtime = runtime_of(recipe_with(keys | {"practice.episodes": 16}), LockstepClock())
    script = Script(runtime.robot)
    script.tidy = False
    outcomes = run(
        runtime, script, tmp_path / "run", lambda n: setattr(runtime.robot, "jammed", n in (11, 12))
    )
    assert marks(outcomes) == "dd" + "+" * 10 + "ynnyyy"
    assert "".join("fb"[o.backward] for o in outcomes) == "fb" * 6 + "fbbbfb"
    assert runtime.view.observe().instruction == "go", "the evaluation that follows is of the task"
    assert runtime.robot.resets == 8 + 2, "the undoing begins where the task ended, unless it has failed"
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        assert all(
            store.tick("robot", o.episode, 0).instruction == ("go", "stop")[o.backward] for o in outcomes
        )


class Clock(LockstepClock):
    """Passes for real time. Whenever anything sleeps, the person takes a step."""

    lockstep = False

    def sleep_until(self, deadline):
        super().sleep_until(deadline)
        assert self.now() < 600, "the job is waiting for something that the person never does"
        next(self.person, None)


def test_a_person_hands_over_takes_over_a_reset_is_called_and_withdraws_the_record(
    recipe_with, tmp_path, monkeypatch
):
    runtime = runtime_of(recipe_with(), clock := Clock())
    time = SimpleNamespace(monotonic=clock.now, sleep=lambda s: clock.sleep_until(clock.now() + s))
    for module in panel, session, supervisor:
        monkeypatch.setattr(module, "time", time)
    monkeypatch.setattr(practice, "Join", lambda *given: Join(*given[:-1], True))  # The done is never late.
    console, robot, script = runtime.console, runtime.robot, Script(runtime.robot)
    script.attended, script.poll = (
        True,
        lambda seen: TeleopInput() if console.status.unattended else Script.poll(script, seen),
    )

    def until(condition):
        while not condition():
            yield

    def keeps_still():
        before = len(robot.commands), robot.resets
        yield from range(50)
        assert (len(robot.commands), robot.resets) == before

    def person():
        while "practises alone" not in console.status.prompt:
            if console.status.phase == "waiting":
                console.submit(Command("start"))
            yield
        yield from keeps_still()
        console.submit(Command("start"))
        yield from until(lambda: console.status.control == "guide")
        console.hear("tab", TeleopMessage(True, [-1.0]), clock.now())
        yield
        console.hear("tab", TeleopMessage(False), clock.now())
        yield from until(lambda: len(console.outcomes) == 8)
        robot.lay_out()
        robot.jammed = True
        yield from until(lambda: console.status.call)
        assert (console.status.phase, console.status.unattended) == ("waiting", False)
        yield from keeps_still()
        console.submit(Command("failure", episode=5))
        yield from until(lambda: "Stand clear. Start moves" in console.status.prompt)
        yield from keeps_still()
        console.submit(Command("stop"))

    clock.person = person()
    outcomes = run(runtime, script, tmp_path / "run")
    assert marks(outcomes) == "d++++-yrnrnrn"
    assert (outcomes[7].guided_ticks, outcomes[7].human_ticks) == (1, 1)


def test_an_error_while_it_is_alone_calls_too(recipe_with, tmp_path):
    runtime = runtime_of(recipe_with(), LockstepClock())
    with pytest.raises(ZeroDivisionError):
        run(runtime, Script(runtime.robot), tmp_path / "run", lambda count: 1 / (6 - count) and None)
    assert called(tmp_path) == ["robot-rl: robot needs a person: the job has ended: division by zero"]


def test_a_command_that_fails_is_logged(recipe_with, caplog):
    notify(recipe_with({"unattended.command": ["false"]}), "why")
    assert "unattended.command failed" in caplog.text


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("unattended.script", [{"xx": 0.0}], "did you mean 'x'"),
        ("unattended.script", [{"x": 0.0}, {"x": [0.0, 3.0]}], "waypoint 2 .* safety.workspace"),
        ("unattended.script", [{"grip": 2.0}], "outside its range"),
        ("unattended.script", [{"x": [1.0, 0.0]}], "a low and a high"),
        ("unattended.script", [{"x": float("nan")}], "must be a number"),
        ("unattended.backward", "stop", "only one of"),
        ("unattended.command", ["no-such-program"], "no program 'no-such-program'"),
        ("practice.demonstrations", 0, "needs a learned done"),
    ],
)
def test_a_bad_section_is_refused(recipe_with, key, value, message):
    with pytest.raises(InputError, match=message):
        open_resets(recipe_with({key: value}), SPEC)
