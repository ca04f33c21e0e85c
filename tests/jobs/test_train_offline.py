"""The offline stage, on logs of the slider in which the push on one tick decides the verdict."""

import json
from contextlib import closing

import numpy as np
import pytest

from robot_rl.cli.main import main
from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome
from robot_rl.data.bundle import Bundle
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.train_offline import train_offline
from robot_rl.learner import encoder_fitter, updater
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.parts import blank_bundle
from robot_rl.recipes.loader import load_recipe
from robot_rl.rl.agent import Agent
from robot_rl.runtime.learner import open_learner
from tests.fakes import SPEC, floats, images, make_tick, slider_bundle


class Unreachable:
    def __init__(self, clock):
        raise AssertionError("the offline stage opened the robot")


@pytest.fixture
def path(tmp_path):
    still = blank_bundle(SPEC).parts["vla"]
    Bundle(SPEC, {**slider_bundle().parts, "vla": still}).save(tmp_path / "bundle")
    (tmp_path / "slider.toml").write_text(f"""
        bundle = "bundle"
        robot.class = "{__name__}:Unreachable"
        teleop.class = "tests.fakes:Operator"
        reward.class = "tests.learner.fakes:Brightness"
        encoder = {{ steps = 1, pixels = 16 }}
        practice = {{ demonstrations = 2 }}
        finetune = {{ steps = 20, batch_size = 8, max_delay = 1 }}
        [learner]
        warm_up_updates = 100
        updates_per_tick = 4
        batch_size = 32
        hidden = 32
        gamma = 0.3
        restraint = 0.3
    """)
    return tmp_path / "slider.toml"


def logged(folder, demonstrations=2, judge="operator", gain=1, count=30):
    """The slider moves by `gain` times the push. Forward is a success, and nothing else foretells one."""
    slider_bundle().save(folder / "bundle")
    pushes = [*np.linspace(0.18, 0.2, demonstrations), *np.random.default_rng(0).uniform(-0.2, 0.2, count)]
    with closing(EpisodeStore(folder / "episodes.sqlite")) as store:
        for number, push in enumerate(map(float, pushes)):
            shown = number < demonstrations
            fields = {"episode": number, "demonstration": shown, "executed": [push, number % 2]}
            fields["control"] = "human" if shown else "policy"
            moved = gain * push
            last = make_tick(1, 250 * (moved > 0), truncated=True, state=[moved, moved, 0.5], **fields)
            store.add_tick(make_tick(0, **fields), last)
            store.add_outcome(Outcome("robot", number, shown, 1, int(shown), False, moved > 0, judge=judge))
    return folder


def push_of(bundle):
    controller = load_controller(Bundle.load(bundle), None)
    with closing(EpisodeStore(bundle.parent / "episodes.sqlite")) as store:
        tick = next(store.ticks())
    features = controller.encoder.encode(images(), "go")
    return controller.residual(features, floats(*tick.state), floats(*tick.base))[0]


def test_failures_teach_the_residual_and_practice_can_go_on(path, tmp_path, capsys):
    out, data = tmp_path / "out", logged(tmp_path / "logs")
    assert main(["train", str(path), "--offline", f"--data={data}", f"--out={out}", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["episodes"], summary["demonstrations"], summary["kept_residual"]) == (30, 2, True)
    assert push_of(out / "bundle") > 0.005
    with open_learner(load_recipe(path), out) as server:
        assert (server.learner.updates, server.learner.demonstrations_due) == (summary["updates"], 0)
        assert server.learner.publisher.weights().safetensors


def test_a_residual_whose_critics_fail_the_check_is_not_kept(path, tmp_path, monkeypatch):
    def mislabelled(agent, batch, td_errors=Agent.td_errors):
        return td_errors(agent, type(batch)(**vars(batch) | {"reward": 1 - batch.reward}))

    monkeypatch.setattr(Agent, "td_errors", mislabelled)
    assert not train_offline(load_recipe(path), tmp_path / "out", [logged(tmp_path / "logs")]).kept_residual
    assert push_of(tmp_path / "out/bundle") == pytest.approx(0, abs=1e-6)


def test_an_interrupt_leaves_no_unchecked_residual(path, tmp_path, monkeypatch):
    def interrupted(self, may_save, update=updater.Updater.update):
        if self.budget == 1 and self._agent.updates > 200:
            raise KeyboardInterrupt
        return update(self, may_save)

    monkeypatch.setattr(updater.Updater, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_offline(load_recipe(path), tmp_path / "out", [logged(tmp_path / "logs")])
    assert push_of(tmp_path / "out/bundle") == pytest.approx(0, abs=1e-6)


def test_with_no_bundle_or_demonstration_the_successes_are_cloned(path, tmp_path):
    recipe = load_recipe(path, {"bundle": "", "learner.updates_per_tick": 0})
    summary = train_offline(recipe, tmp_path / "out", [logged(tmp_path / "logs", demonstrations=0)])
    assert summary.episodes + summary.demonstrations == 30 > summary.demonstrations > 10
    assert Bundle.load(tmp_path / "out/base").spec.name == SPEC.name


def test_the_fit_to_many_logged_episodes_is_as_long_as_practice_would_make_it(path, tmp_path, monkeypatch):
    steps, fit = [], encoder_fitter.fit
    monkeypatch.setattr(encoder_fitter, "fit", lambda *given: steps.append(given[2]) or fit(*given))
    recipe = load_recipe(path, {"learner.updates_per_tick": 0})
    for count in (30, 100):
        train_offline(recipe, tmp_path / f"out{count}", [logged(tmp_path / f"logs{count}", count=count)])
    assert steps == [5, 15]


def test_data_that_no_operator_has_judged_is_refused(path, tmp_path):
    with pytest.raises(InputError, match="give --data"):
        train_offline(load_recipe(path), tmp_path / "out", [])
    with pytest.raises(InputError, match="needs 2 successful episodes with an operator's verdict"):
        train_offline(load_recipe(path), tmp_path / "out", [logged(tmp_path / "logs", 0, judge="model")])


def test_a_simulator_that_moves_the_wrong_way_does_not_mislead(path, tmp_path, capsys):
    real, mirrored = logged(tmp_path / "real"), logged(tmp_path / "mirrored", 0, gain=-1, count=90)
    train_offline(load_recipe(path), tmp_path / "as-real", [real, mirrored])
    command = ["train", str(path), "--offline", f"--data={real}", f"--simulated={mirrored}", "--json"]
    assert main([*command, f"--out={tmp_path / 'out'}"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] == 120
    assert push_of(tmp_path / "as-real/bundle") < 0.005 < push_of(tmp_path / "out/bundle")


def test_a_faithful_simulator_is_used_but_gives_no_demonstrations(path, tmp_path):
    recipe, out = load_recipe(path, {"learner.updates_per_tick": 0}), tmp_path / "out"
    summary = train_offline(recipe, out, [logged(tmp_path / "real")], [logged(tmp_path / "sim", 5, count=40)])
    assert (summary.episodes, summary.demonstrations) == (75, 2)
    with open_learner(recipe, out) as server:
        assert server.learner.buffer.thin_simulated() > 0.95


def test_simulated_episodes_need_the_offline_stage_and_other_data(path, tmp_path, capsys):
    with pytest.raises(InputError, match="both as --data and as --simulated"):
        train_offline(load_recipe(path), tmp_path / "out", [tmp_path], [tmp_path])
    assert main(["train", str(path), f"--simulated={tmp_path}", f"--out={tmp_path / 'out'}"]) != 0
    assert "--simulated needs --offline" in capsys.readouterr().err
