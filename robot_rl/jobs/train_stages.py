"""What `train` does before practice: it takes the demonstrations, and clones a base policy if need be."""

import logging
from collections.abc import Sequence
from pathlib import Path

from robot_rl.core.protocols import Teleop
from robot_rl.core.spec import RobotSpec
from robot_rl.data.bundle import Bundle
from robot_rl.data.logs import open_logs
from robot_rl.data.run import RunFolder
from robot_rl.jobs.data_import import import_dataset, is_shown
from robot_rl.jobs.finetune import finetune_on
from robot_rl.jobs.record import record_on
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.wording import count_of
from robot_rl.runtime.robot import RobotRuntime

_log = logging.getLogger(__name__)


def clones(recipe: Recipe, run: RunFolder) -> bool:
    """Whether the base policy is the run's own clone of its demonstrations, in `run.base`."""
    return not recipe.bundle and (not recipe.base_policy or Bundle.exists(run.base))


def plan(recipe: Recipe, run: RunFolder, data: Sequence[str]) -> str:
    practice, cloning = recipe.practice, clones(recipe, run)
    cloned = " (done)" * (cloning and Bundle.exists(run.base))
    steps = [f"Count {source} as demonstrations" for source in data]
    if practice.demonstrations:
        steps.append(f"Demonstrate until {practice.demonstrations} have succeeded{cloned}")
    start = recipe.policy.name if recipe.policy.remote else recipe.base_policy
    steps.append(f"Clone the compact VLA from them{cloned}" if cloning else f"Start from {start}")
    steps.append(f"Practise until there are {practice.episodes} episodes")
    return "\n".join(["Plan:", *(f"  {number}. {step}" for number, step in enumerate(steps, 1))])


def clone(runtime: RobotRuntime, teleop: Teleop, run: RunFolder, data: Sequence[str]) -> None:
    """Record what `data` lacks, and make `run.base` of it all, unless the operator stops first."""
    recipe, spec = runtime.recipe, runtime.view.spec
    missing = max(recipe.practice.demonstrations, 1) - count_shown(data, spec, successes=True)
    if missing > 0:
        record_on(runtime, teleop, missing, RunFolder(run.demonstrations))
    if not runtime.console.stopped:
        finetune_on(recipe, Bundle(spec, {}), sources(run, data), run.base)


def sources(run: RunFolder, data: Sequence[str]) -> list[str]:
    return [*data, *[str(run.demonstrations)] * RunFolder(run.demonstrations).store.exists()]


def take_in(
    recipe: Recipe,
    run: RunFolder,
    data: Sequence[str],
    successes: bool = True,
    attempts: bool = False,
    simulated: bool = False,
) -> None:
    """As `import_dataset` does. Episodes that the run already holds are not added again."""
    for source in data:
        found, added = import_dataset(source, recipe, run.root, successes, attempts, simulated)
        for name, cause in found.broken.items():
            _log.warning("Left out %s of %s: %s", name, source, cause)
        if added and Path(source) != run.demonstrations:
            _log.info("Took %s of %s", count_of(added, "episode"), source)


def count_shown(data: Sequence[str], spec: RobotSpec, successes: bool) -> int:
    """How many successful demonstrations an import would give. `successes` is as in `import_dataset`."""
    episodes = (episode for source in data for episode, _ in open_logs(source, spec)[0])
    return sum(is_shown(e, successes) and e.success is not False for e in episodes)
