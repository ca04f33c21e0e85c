"""How far practice may move a joint-space arm, and who has the last word on that."""

import math
import shutil
from contextlib import closing

import numpy as np
import pytest

from robot_rl.actor.episode import Episode
from robot_rl.core.errors import InputError
from robot_rl.core.types import Timing
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.learner import open_learner
from robot_rl.runtime.robot import open_runtime
from robot_rl.transport.messages import PROTOCOL, Join
from tests.fakes import Joints, Recorder, Succeeding, pushing_controller


class Simulated(Joints, Succeeding):
    pass


class Still:
    version, timing = "still", Timing(8, 8)

    def __init__(self, bundle):
        self.spec = bundle.spec

    def predict(self, queries):
        return np.tile(np.float32([0, 0, 50]), (len(queries), 8, 1))


class Nothing:
    def __init__(self, bundle):
        pass

    def judge(self, states):
        return np.zeros(len(states)), np.ones(len(states))


@pytest.fixture
def arm(tmp_path):
    (tmp_path / "arm.toml").write_text(f"""
        clock = "lockstep"
        bundle = "blank:"
        console.enabled = false
        robot = {{ class = "{__name__}:Simulated", options.camera = false }}
        teleop.class = "tests.fakes:Operator"
        policy.class = "{__name__}:Still"
        reward.class = "{__name__}:Nothing"
        practice.demonstrations = 0
    """)
    return lambda **keys: load_recipe(tmp_path / "arm.toml", keys)


def welcome(recipe, run):
    bundle = recipe.load_bundle()
    with open_learner(recipe, run) as learner:
        join = Join(PROTOCOL, "robot", bundle.spec, bundle.parts["encoder"].version, True)
        return learner.respond(b"actor", join)


def furthest(recipe, limits):
    """From the base policy, under a residual that pushes as hard as it can."""
    controller, sink = pushing_controller(recipe.load_bundle(), [50.0] * 6, recipe.residual), Recorder()
    with open_runtime(recipe) as runtime, runtime.actor(controller, limits) as actor:
        actor.run(Episode(0, 0, sink=sink))
    return max(abs(tick.executed[0]) for tick in sink.ticks)


@pytest.mark.parametrize(("unit", "reach"), [("deg", 180.0), ("rad", math.pi)])
def test_by_default_a_joint_stays_within_degrees_of_the_base_policy(unit, reach, arm, tmp_path):
    recipe = arm(**{"robot.options.unit": unit, "robot.options.reach": reach})
    assert 1 < furthest(recipe, welcome(recipe, tmp_path / "run").limits) * 180 / reach < 5


def test_the_learners_scale_holds_for_an_actor_with_the_default_and_for_the_saved_bundle(arm, tmp_path):
    limits = welcome(arm(**{"residual.scale": 0.01}), tmp_path / "run").limits
    assert furthest(arm(), limits) == pytest.approx(1.8)
    assert Defaults.of(Bundle.load(tmp_path / "run/bundle")).limits == limits
    assert furthest(arm(**{"residual.scale": 0.001}), limits) == pytest.approx(0.18)


def test_a_resumed_run_keeps_its_limits_and_takes_tighter_ones(arm, tmp_path):
    run, first = tmp_path / "run", {"robot.options.max_step": 5, "residual.scale": 0.01}
    welcome(arm(**first, **{"safety.workspace.elbow": [-20, 20]}), run)
    assert welcome(arm(), run).limits.correction[0] == pytest.approx(1.8)
    kept = load_recipe(run / "recipe.toml")
    assert (kept.safety.workspace, kept.robot.options["max_step"]) == ({"elbow": (-20, 20)}, 5)
    tighter = {"robot.options.max_step": 2, "residual.scale": 0.005, "safety.workspace.elbow": [-5, 90]}
    assert welcome(arm(**tighter), run).limits.correction[0] == pytest.approx(0.9)
    kept = load_recipe(run / "recipe.toml")
    assert (kept.safety.workspace, kept.robot.options["max_step"]) == ({"elbow": (-5, 20)}, 2)
    with pytest.raises(InputError, match="max_step"):
        welcome(arm(**{"robot.options.max_step": 9}), run)


def test_a_copy_of_a_run_gets_its_own_spools_and_a_moved_run_keeps_them(tmp_path):
    def identity(name):
        with closing(EpisodeStore(tmp_path / name / "episodes.sqlite")) as store:
            return store.identity()

    (tmp_path / "run").mkdir()
    original = identity("run")
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert identity("copy") != original == identity("run")
    (tmp_path / "run").rename(tmp_path / "moved")
    assert identity("moved") == original


def test_a_policy_that_lacks_a_member_is_named(arm, monkeypatch):
    monkeypatch.setattr(Still, "__init__", lambda *_: None)
    with pytest.raises(InputError, match="Still has no spec"):
        arm().policy(None)
