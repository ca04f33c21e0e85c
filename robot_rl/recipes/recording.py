"""Recording demonstrations, with no policy and no learner."""

from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from robot_rl.actor.loop import Actor
from robot_rl.console.terminal import progress
from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Teleop
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.data.bundle import Bundle
from robot_rl.data.files import write_atomically
from robot_rl.data.recorder import Recorder
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.config import Recipe
from robot_rl.recipes.practice import demonstration
from robot_rl.recipes.reading import dump_recipe
from robot_rl.recipes.rig import Rig, open_rig
from robot_rl.recipes.runs import require_absent, settled, sole_writer
from robot_rl.recipes.session import Session


@dataclass(frozen=True)
class Recorded:
    episodes: int
    """Successful ones, in all."""
    failed: int
    discarded: int
    run: str


def record(recipe: Recipe, episodes: int, out: Path) -> Recorded:
    """Until `out` holds so many successful demonstrations, or the operator stops."""
    if episodes < 1:
        raise InputError(f"recording needs at least 1 episode, not {episodes}")
    recipe = settled(run := RunFolder(out.resolve()), recipe)
    with open_rig(recipe, policy=False) as rig, closing(recipe.teleop(rig.robot)) as teleop:
        return record_on(rig, teleop, episodes, run)


def record_on(rig: Rig, teleop: Teleop, episodes: int, run: RunFolder) -> Recorded:
    recipe, name = rig.recipe, rig.recipe.actor.name
    with sole_writer(run):
        _claim(run, recipe, rig.view.spec)
        with closing(EpisodeStore(run.store)) as store:
            past, numbers = [o for o in store.outcomes() if o.actor == name], count(store.next_episode(name))
        with closing(Recorder(run.store)) as recorder, progress("Recording", episodes) as show:
            session, rig.desk.store = Session(rig, "Recording", teleop, recorder, past), run.store
            actor, outcomes = (
                Actor(recipe.actor, recipe.safety, rig.view, rig.clock, None),
                session.ledger.outcomes,
            )

            def good() -> int:
                return sum(bool(outcome.verdict) and not outcome.discarded for outcome in outcomes.values())

            while session.more(lambda: good() < episodes):
                demonstration(rig, session, actor, next(numbers))
                show(good(), "")
    discarded = sum(outcome.discarded for outcome in outcomes.values())
    return Recorded(good(), len(outcomes) - good() - discarded, discarded, str(run.root))


def _claim(run: RunFolder, recipe: Recipe, spec: RobotSpec) -> None:
    """A recording is a run whose bundle has no parts: it only says which robot the ticks are of."""
    if not Bundle.exists(run.bundle):
        require_absent(run.recipe, run.store, run.bundle)
        Bundle(spec, {}).save(run.bundle)
    elif (bundle := Bundle.load(run.bundle)).parts:
        raise InputError(f"{run.root} holds a training run; record into another --out, then `data import` it")
    else:
        require_match(bundle.spec, spec, f"the recording in {run.root}")
    write_atomically(run.recipe, dump_recipe(recipe))
