"""Recording demonstrations, with no policy and no learner."""

from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from robot_rl.actor.loop import Actor
from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Teleop
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.data.bundle import Bundle
from robot_rl.data.compression import compressing
from robot_rl.data.files import write_atomically
from robot_rl.data.recorder import Recorder
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.loader import dump_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.runtime.practice import demonstration
from robot_rl.runtime.robot import RobotRuntime, open_runtime
from robot_rl.runtime.runs import finish_videos, require_absent, resumed_recipe, sole_writer
from robot_rl.runtime.session import Session


@dataclass(frozen=True)
class Recorded:
    """How many demonstrations a recording holds, by their outcome, and the folder that it is in."""

    episodes: int
    """Successful ones, in all."""
    failed: int
    discarded: int
    """With those that Reset or Stop ended before a verdict."""
    run: str


def record(recipe: Recipe, episodes: int, out: Path) -> Recorded:
    """Until `out` holds so many successful demonstrations, or the operator stops."""
    if episodes < 1:
        raise InputError(f"recording needs at least 1 episode, not {episodes}")
    recipe = resumed_recipe(run := RunFolder(out.resolve()), recipe)
    with open_runtime(recipe, policy=False) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        return record_on(runtime, teleop, episodes, run)


def record_on(runtime: RobotRuntime, teleop: Teleop, episodes: int, run: RunFolder) -> Recorded:
    recipe, name = runtime.recipe, runtime.recipe.actor.name
    with sole_writer(run):
        claim_recording(run, recipe, runtime.view.spec)
        with closing(EpisodeStore(run.store)) as store:
            past, numbers = [o for o in store.outcomes() if o.actor == name], count(store.next_episode(name))
        with (
            compressing(run.store, runtime.view.spec),
            closing(Recorder(run.store, runtime.clock.lockstep)) as recorder,
            progress("Recording", episodes) as show,
        ):
            session, runtime.console.store = Session(runtime, "Recording", teleop, recorder, past), run.store
            actor, outcomes = (
                Actor(recipe.actor, recipe.safety, runtime.view, runtime.clock, None),
                session.labels.outcomes,
            )

            def good() -> int:
                return sum(bool(outcome.verdict) and not outcome.discarded for outcome in outcomes.values())

            unfinished = runtime.console.short_of(episodes, "demonstration", good)
            while session.more(unfinished):
                demonstration(runtime, session, actor, next(numbers))
                show(good(), "")
        finish_videos(run, runtime.view.spec)
    discarded = sum(not outcome.counts for outcome in outcomes.values())
    return Recorded(good(), len(outcomes) - good() - discarded, discarded, str(run.root))


def claim_recording(run: RunFolder, recipe: Recipe, spec: RobotSpec) -> None:
    """A recording is a run whose bundle has no parts: it only says which robot the ticks are of."""
    if not Bundle.exists(run.bundle):
        require_absent(run.recipe, run.store, run.bundle)
        Bundle(spec, {}).save(run.bundle)
    elif (bundle := Bundle.load(run.bundle)).parts:
        raise InputError(f"{run.root} holds a training run; record into another --out, then `data import` it")
    else:
        require_match(bundle.spec, spec, f"the recording in {run.root}")
    write_atomically(run.recipe, dump_recipe(recipe))
