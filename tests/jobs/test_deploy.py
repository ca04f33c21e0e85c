"""Deployment on the slider, whose policy drives it forward and whose done model is always sure."""

import json
import os
import pty
import sys
import threading
from contextlib import closing, nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from robot_rl import api
from robot_rl.cli.arguments import parse
from robot_rl.cli.main import main
from robot_rl.console.state import Command
from robot_rl.core.types import LabelledEpisode, ResidualLimits, Timing
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.defaults import Defaults
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs import deploy as job
from robot_rl.jobs.train_stages import take_in
from robot_rl.policies.loading import load_residual, residual_part
from robot_rl.policies.parts import ResidualConfig
from robot_rl.reward_models.loading import reward_part
from robot_rl.reward_models.numpy_done import NumpyDone
from robot_rl.reward_models.progress import ProgressModel
from robot_rl.runtime import deployed_policy, robot
from robot_rl.runtime.learned_done import LearnedDone
from robot_rl.runtime.learner import open_learner
from tests.fakes import FEATURES, SPEC, Slider, Succeeding, floats, images, slider_bundle
from tests.waiting import until


class Forward:
    spec, version, timing = SPEC, "forward", Timing(horizon=1)

    def predict(self, queries):
        return np.tile(floats(0.2, 0.0), (len(queries), 1, 1))


class Real(Slider):
    """It keeps a log of all that has moved it, and has a reflex at `reflex_at`."""

    def __init__(self, clock, reflex_at=9.0):
        self.reflex_at, Real.log = reflex_at, []
        super().__init__(clock)
        Real.log = []

    @staticmethod
    def describe(reflex_at=9.0):
        return SPEC

    def reset(self, seed):
        super().reset(seed)
        Real.log.append("reset")

    def observe(self):
        return replace(super().observe(), ended="reflex" * bool(self.x > self.reflex_at))

    def command(self, action):
        super().command(action)
        Real.log.append(action.tolist())


class Twin(Real, Succeeding):
    def succeeded(self):
        return bool(self.x > 1)


class Slow:
    """A reward model that answers only when the test lets it."""

    slow, settings, gate = True, {"model": "slow"}, threading.Semaphore(0)

    def __init__(self, bundle):
        pass

    def watch(self, first, instruction):
        return lambda frames: floats(self.gate.acquire(timeout=60))

    def score(self, embeddings):
        return embeddings[:, 0], embeddings[:, 0]

    def load_weights(self, weights):
        pass


@pytest.fixture
def recipe_of(tmp_path, monkeypatch):
    for module in (robot, deployed_policy):
        monkeypatch.setattr(module, "serving", lambda _: nullcontext(Forward()))
    # A real robot is refused the lockstep clock, so its real time is made to pass at once.
    monkeypatch.setattr(robot.RealtimeClock, "sleep_until", lambda *_: None)
    base = slider_bundle()
    model, residual = ProgressModel(base, device="cpu"), load_residual(base, ResidualConfig())
    model.load_weights(model.weights() | {"done.6.bias": floats(30)})
    residual.net[-1].bias.data[0] = 1.0
    defaults = Defaults({"actor.max_ticks": 12}, ResidualLimits([0.05, 0.0])).parts()
    parts = {**base.parts, **defaults, "residual": residual_part(residual)}
    Bundle(SPEC, parts).save(tmp_path / "no-done")
    Bundle(SPEC, parts | {"reward": reward_part(model)}).save(tmp_path / "bundle")
    (file := tmp_path / "slider.toml").write_text(f"""
        bundle = "bundle"
        clock = "lockstep"
        robot.class = "{__name__}:Twin"
        console.enabled = false
        done.state.x = [1, 5]
        safety.max_observation_age = 600
    """)

    def recipe_of(real=False, **keys):
        keys |= {"robot.class": f"{__name__}:Real", "clock": "realtime"} if real else {}
        return api.load_recipe(file, keys)

    return recipe_of


def outcomes(folder):
    with closing(EpisodeStore(RunFolder(folder).store)) as store:
        return store.outcomes()


def test_the_command_counts_what_the_model_ended_and_train_takes_its_recording(recipe_of, tmp_path, capsys):
    line = ["deploy", str(tmp_path / "slider.toml"), "--out", str(tmp_path / "shift"), "--json"]
    assert main([*line, "--episodes", "2", "--instruction", "go on"]) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["episodes"], said["done"], said["confirmed"]) == (2, 2, 2)
    # It passes x = 1 on its 5th command, is seen there on 3 ticks, and is held on the next.
    assert [(each["ticks"], each["instruction"]) for each in said["results"]] == [(8, "go on")] * 2
    assert Real.log[-2:] == [pytest.approx([0.25, 0]), [0, 0]]
    assert main([*line, "--actor.max-ticks", "4"]) == 0
    assert json.loads(capsys.readouterr().out)["results"][0]["ending"] == "time_limit"
    stored = [(o.episode, o.verdict, o.judge, o.demonstration) for o in outcomes(tmp_path / "shift")]
    assert stored == [(0, True, "model", False), (1, True, "model", False), (2, False, "model", False)]
    assert outcomes(tmp_path / "shift")[0].done_probability == pytest.approx(1)
    take_in(recipe_of(), RunFolder(tmp_path / "run"), [str(tmp_path / "shift")])
    assert [(o.verdict, o.judge) for o in outcomes(tmp_path / "run")] == [(True, "model")] * 2
    with open_learner(
        recipe_of(), tmp_path / "run"
    ) as server:  # Its reward model still needs a person's word.
        assert server.learner.demonstrations_due == recipe_of().practice.demonstrations


def test_a_false_done_is_not_confirmed(recipe_of):
    result = api.deploy(recipe_of(**{"done.state.x": [0, 5]}))
    assert (result.done, result.confirmed) == (1, 0)


def test_without_a_done_model_it_says_so_and_judges_nothing(recipe_of, tmp_path, caplog):
    result = api.deploy(recipe_of(bundle=str(tmp_path / "no-done")), out=tmp_path / "shift")
    assert "has no done model" in caplog.text
    assert [(each.ending, each.ticks) for each in result.results] == [("time_limit", 12)]
    assert outcomes(tmp_path / "shift")[0].verdict is None


def test_ones_own_loop_sends_what_the_command_sends(recipe_of):
    recipe = recipe_of(**{"safety.workspace.x": [-1, 1.4]})
    api.deploy(recipe)
    wanted = Real.log
    with api.open_policy(recipe) as policy:
        slider = Twin(policy.clock)
        for _ in range(2):
            Real.log = []
            slider.reset(0)
            policy.reset()
            while not policy.ending:
                slider.command(policy.act(slider.observe()))
                policy.wait()
            assert policy.done and Real.log == wanted
            assert slider.setpoint == pytest.approx(1.4)
        assert policy.act(slider.observe()).tolist() == [0, 0]


def test_ones_own_loop_is_held_on_bad_observations(recipe_of):
    with api.open_policy(recipe_of(**{"safety.max_observation_age": 0.25})) as policy:
        slider = Slider(policy.clock, stale=[0], blind=range(3, 99))
        with pytest.raises(api.InputError, match=r"not even a hold is safe.*no new readings"):
            policy.act(slider.observe())
        policy.reset()
        with pytest.raises(api.InputError, match="in the future"):
            policy.act(replace(slider.observe(), captured_at=1e9))
        while not policy.ending:
            slider.command(policy.act(slider.observe()))
            policy.wait()
        assert (policy.ending, policy.cause) == ("fault", "the state is not finite")
        assert [dx > 0 for dx, _ in slider.commands] == [True, False, False, False, False]
    with pytest.raises(api.InputError, match=r"the bundle does not fit.*rate_hz"):
        api.open_policy(
            recipe_of(), api.RobotSpec("slider", 20, "base", SPEC.state, SPEC.action, SPEC.cameras)
        ).__enter__()


def test_only_reset_and_run_move_it_and_a_reflex_needs_a_reset(recipe_of):
    with api.open_deployment(recipe_of(real=True, **{"robot.options.reflex_at": 2.5})) as deployment:
        with pytest.raises(api.InputError, match="not been reset"):
            deployment.run()
        assert not Real.log
        deployment.reset()
        for instruction, complaint in (("dance", "knows no word"), ("go " * 200, "length <= 500")):
            with pytest.raises(api.InputError, match=complaint):
                deployment.run(instruction)
        assert Real.log == ["reset"]
        first, second = deployment.run(), deployment.run("stop")
        assert (first.done, first.succeeded, first.instruction) == (True, None, "go")
        assert (second.done, second.ending, second.cause) == (False, "robot", "reflex")
        assert Real.log.count("reset") == 1
        with pytest.raises(api.InputError, match=r"\(reflex\); reset it first"):
            deployment.run()


def test_a_verdict_in_the_console_overrules_the_model(recipe_of, tmp_path):
    with api.open_deployment(recipe_of(), tmp_path / "shift") as deployment:
        deployment.reset()
        assert deployment.run().done
        deployment.runtime.console.submit(Command("failure"))
    assert [(o.verdict, o.judge) for o in outcomes(tmp_path / "shift")] == [(False, "operator")]


def test_a_real_robot_waits_for_each_enter_and_ignores_earlier_ones(recipe_of, monkeypatch):
    with pytest.raises(api.InputError, match="add --unattended"):
        api.deploy(recipe_of(real=True))
    assert not Real.log
    keyboard, terminal = pty.openpty()
    keys, seen = [b"\n", b"\n", b"\x04"], []

    def idle(*_):
        seen.append(len(Real.log))
        os.write(keyboard, keys.pop(0))

    monkeypatch.setattr(job.Deployment, "idle", idle)
    os.write(keyboard, b"\n\n\n")
    with os.fdopen(terminal) as stdin, os.fdopen(keyboard):
        monkeypatch.setattr(sys, "stdin", stdin)
        result = api.deploy(recipe_of(real=True), episodes=3)
    assert (result.episodes, result.done, result.confirmed) == (1, 1, None)
    assert seen == [0, 1, 10] and len(Real.log) == 10


def test_unattended_it_gives_up_after_five_failures(recipe_of):
    with pytest.raises(api.InputError, match="5 episodes in a row failed"):
        api.deploy(recipe_of(real=True, **{"actor.max_ticks": 2}), episodes=9, unattended=True)
    assert Real.log.count("reset") == 5


def test_a_dry_run_asks_nothing_and_sends_nothing(recipe_of):
    assert api.deploy(recipe_of(real=True, **{"safety.dry_run": True})).episodes == 1
    assert not Real.log


def test_an_interrupt_holds_the_robot_and_keeps_the_finished_episodes(recipe_of, tmp_path, monkeypatch):
    def predict(self, queries, usual=Forward.predict):
        if len(Real.log) > 13:
            raise KeyboardInterrupt
        return usual(self, queries)

    monkeypatch.setattr(Forward, "predict", predict)
    assert (
        main(["deploy", str(tmp_path / "slider.toml"), "--episodes", "3", "--out", str(tmp_path / "s")])
        == 130
    )
    assert Real.log[-2:] == [pytest.approx([0.25, 0]), [0, 0]]
    assert len(outcomes(tmp_path / "s")) == 1


def test_a_slow_done_model_never_delays_a_tick(recipe_of):
    bundle = Bundle(SPEC, {"reward": Part("reward_model", Slow.settings, {})})
    with pytest.raises(api.InputError, match=r"give the \[reward\] that it was trained with"):
        LearnedDone(recipe_of(), Bundle(SPEC, {**slider_bundle().parts, **bundle.parts}), FEATURES)
    seen = api.Observation(images(), floats(2, 2, 0), "go", 0.0)
    recipe = recipe_of(real=True, **{"reward.class": f"{__name__}:Slow"})
    with closing(LearnedDone(recipe, bundle, FEATURES)) as learned:
        for _ in range(20):
            learned.see(seen, floats(), held=False)
        assert not learned.done
        Slow.gate.release(4)
        until(lambda: learned.see(seen, floats(), held=False) or learned.done)


def test_the_done_model_is_the_same_in_numpy():
    model = ProgressModel(slider_bundle(), steps=20, device="cpu")
    rows = torch.randn(30, 2 * FEATURES).numpy()
    model.fit([LabelledEpisode(rows, success=True, demonstration=True)])
    wanted = model.score(rows)[1]
    assert np.ptp(wanted) > 0.3
    assert [*map(NumpyDone(model.weights(), FEATURES), rows[:, :FEATURES])] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("line", ["train pick --out run", "actor pick --learner tcp://127.0.0.1:5"])
def test_unattended_practice_is_a_flag_whose_absence_leaves_the_recipe_alone(line):
    assert parse(line.split())[1] == {}
    assert api.load_recipe("pick", parse([*line.split(), "--unattended"])[1]).unattended.enabled
