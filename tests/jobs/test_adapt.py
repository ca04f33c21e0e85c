"""The job around a stand-in for identification, whose own tests are in tests/sim/go2."""

from contextlib import closing

import numpy as np
import pytest

from robot_rl.core.errors import InputError
from robot_rl.data.adaptation import Estimate, Fit, TrialResult, read_adaptation
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs import adapt as job
from robot_rl.jobs.train import train
from robot_rl.policies.loading import load_mlp, mlp_bundle
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import find_bundle
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.runs import claim_run
from robot_rl.sim.go2 import retraining
from robot_rl.sim.go2.identification import FITTED

SMALL = {
    "practice": {"episodes": 3, "evaluation_episodes": 1, "video_episodes": 0},
    "actor.max_ticks": 30,
    "adapt.iterations": 1,
    "console.enabled": False,
    "pretrain.backend": "mujoco",
}
SHIPPED = find_bundle("shipped:go2-walk")


@pytest.fixture(autouse=True)
def fits(monkeypatch):
    estimates = {name: Estimate(guess, guess, guess) for name, (_, guess, _) in FITTED.items()}
    fit, calls = Fit(estimates | {"payload": Estimate(6, 5.5, 6.5)}, 0.7, 0.3), []
    monkeypatch.setattr(job, "identify", lambda stretches, *_: calls.append(stretches) or fit)
    monkeypatch.setattr(retraining, "_WORLDS", 4)
    return calls


def adapt(run, prepare=lambda runtime: None, **changes):
    recipe = load_recipe("go2-walk", SMALL | changes)
    with open_runtime(recipe) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        prepare(runtime)
        job.adapt(runtime, teleop, run)
    return read_adaptation(run).rounds


def version(folder):
    return Bundle.load(folder).parts["vla"].version


def drivers(run):
    with closing(EpisodeStore(run.store)) as store:
        return [store.tick(o.actor, o.episode, 0).policy_version for o in store.outcomes() if o.counts]


def test_a_kept_policy_drives_the_next_round_and_a_refused_one_leaves_it_in_place(tmp_path, monkeypatch):
    verdicts = iter([TrialResult(True, "it tracked better"), TrialResult(False, "it tracked worse")])
    monkeypatch.setattr(job, "judge", lambda old, new: next(verdicts))
    run = RunFolder(tmp_path / "run")
    summary = train(load_recipe("go2-walk", SMALL), run.root)
    assert (summary.episodes, summary.kept_start) == (3, False)
    assert summary.findings == [
        "Found: about 6.0 kg of load (5.5 to 6.5)",
        "The new policy is kept: it tracked better",
    ]
    assert "about 6.0 kg of load" in run.report.read_text()
    assert run.evaluation("before").read_text() != run.evaluation("after").read_text()
    old, new = load_mlp(SHIPPED).net[0].weight, load_mlp(Bundle.load(run.bundle)).net[0].weight
    assert 0 < (new - old).abs().max() < 0.05, "retraining starts from the present weights"

    assert [each.kept for each in adapt(run, **{"adapt.rounds": 2})] == [True, False]
    start, first, second = (
        SHIPPED.parts["vla"].version,
        *(version(run.root / f"candidates/{n}") for n in "12"),
    )
    assert drivers(run) == [start, start, first, first, first, second]
    assert version(run.bundle) == first != second
    with pytest.raises(InputError, match="holds an adaptation"), claim_run(run, load_recipe("go2-walk")):
        pass


def test_a_policy_that_falls_is_refused_after_one_episode(tmp_path, monkeypatch):
    collapsing = load_mlp(SHIPPED)
    collapsing.net[-1].bias.data[:] = collapsing.net[-1].bias.new_tensor([0, 50, -50] * 4)
    monkeypatch.setattr(job, "retrain", lambda *_: mlp_bundle(collapsing))
    run = RunFolder(tmp_path / "run")
    [only] = adapt(run, **{"practice.episodes": 6})
    assert only.trial.reason == "it fell or was stopped in 1 of 1 episodes, and the old one in 0 of 4"
    assert version(run.bundle) == SHIPPED.parts["vla"].version
    assert "holds the starting one" in run.report.read_text()


def test_stop_ends_the_retraining_and_the_run_goes_on_from_its_record(tmp_path, monkeypatch, fits):
    def stop_after_the_fit(runtime):
        patch.setattr(job, "findings", lambda _: setattr(runtime.console, "stopped", True) or [])

    run = RunFolder(tmp_path / "run")
    with monkeypatch.context() as patch:
        assert adapt(run, stop_after_the_fit) == []
    assert version(run.bundle) == SHIPPED.parts["vla"].version
    [only] = adapt(run)
    assert len(drivers(run)) == 3
    assert np.array_equal(*fits)
    assert "long enough" in only.trial.reason


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"robot.options.wander": False}, "did not walk in 3 episodes"),
        ({"practice.episodes": 1}, "2 episodes or more"),
        ({"safety.dry_run": True}, "gets no commands"),
        ({"bundle": "shipped:pick"}, "needs a Go2"),
    ],
)
def test_what_cannot_be_adapted_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        train(load_recipe("go2-walk", SMALL | changes), tmp_path / "run")
