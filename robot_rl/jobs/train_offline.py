"""`train --offline`: a better policy from stored episodes, failures too, with no robot."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.threads import use_one_thread
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.jobs import train_stages
from robot_rl.jobs.finetune import finetune_on, recorded_robot
from robot_rl.learner.offline import train_residual
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.reporting.wording import count_of
from robot_rl.runtime.learner import open_learner
from robot_rl.runtime.loggers import require_loggers
from robot_rl.runtime.runs import require_resumable, resumed_recipe


@dataclass(frozen=True)
class OfflineSummary:
    """What the offline stage learned from, and what it kept."""

    episodes: int
    """Without the demonstrations."""
    demonstrations: int
    updates: int
    """Of the critics, in the whole run."""
    kept_residual: bool
    """Whether the critics passed their check. If not, the residual is as it was."""
    bundle: str


def train_offline(
    recipe: Recipe, out: str | Path, data: Sequence[str | Path], simulated: Sequence[str | Path] = ()
) -> OfflineSummary:
    """Learn from every episode of `data`, runs or datasets. `train` goes on from the run in `out`.

    Those of `simulated` count for less where the robot moves otherwise than it does in `data`.
    """
    run, sources = RunFolder(Path(out).expanduser().resolve()), [str(source) for source in data]
    if not sources:
        raise InputError("offline training needs stored episodes; give --data")
    if twice := {Path(each).resolve() for each in data} & {Path(each).resolve() for each in simulated}:
        raise InputError(f"{min(twice)} is given both as --data and as --simulated")
    require_loggers(recipe)
    given = resumed_recipe(run, recipe)
    cloning = train_stages.clones(given, run)
    recipe = replace(given, bundle=str(run.base)) if cloning else given
    require_resumable(run, recipe)
    spec = recorded_robot(given, sources) if cloning else recipe.load_bundle().spec
    shown = train_stages.count_shown(sources, spec, successes=False)
    if cloning and not Bundle.exists(run.base):
        finetune_on(given, Bundle(spec, {}), sources, run.base)
    # First, since the oldest episodes are the first to leave a full replay buffer.
    train_stages.take_in(recipe, run, list(map(str, simulated)), False, attempts=True, simulated=True)
    train_stages.take_in(
        recipe, run, sources, successes=shown < recipe.practice.demonstrations, attempts=True
    )
    use_one_thread()
    with open_learner(recipe, run.root) as server:
        learner = server.learner
        if not learner.fit_now():
            wanted = count_of(recipe.practice.demonstrations, "successful episode")
            raise InputError(
                f"offline training needs {wanted} with an operator's verdict, and the data has "
                f"{learner.registry.demonstrations}; add a recording, or lower practice.demonstrations"
            )
        attempts = [outcome for outcome in learner.buffer.outcomes if not outcome.demonstration]
        updates = learner.config.updates_per_tick * sum(outcome.ticks for outcome in attempts)
        updates += max(0, learner.config.warm_up_updates - learner.updates)
        with progress("Learning offline", updates) as show:
            kept = train_residual(learner, updates, lambda made: show(made, ""))
        return OfflineSummary(
            len(attempts), learner.registry.demonstrations, learner.updates, kept, str(run.bundle)
        )
