"""Ten minutes of practice on the Go2's twin through the real actor and learner, and the score after it.

python -m benchmarks.adaptation --out RUN [--seed N] [--no-limit]
"""

import argparse
import json
from contextlib import closing
from pathlib import Path

from benchmarks.walking import score
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.loading import load_whole
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.subprocesses import learner_process

TICKS = 30_000


def adapt(recipe: Recipe, run: RunFolder) -> dict[str, object]:
    """An episode is begun only if it would end within the time."""

    def enough(_: int) -> bool:
        with closing(EpisodeStore(run.store)) as store:
            return sum(outcome.ticks for outcome in store.outcomes()) > TICKS - recipe.actor.max_ticks

    with (
        open_runtime(recipe) as runtime,
        closing(recipe.teleop(runtime.robot)) as teleop,
        learner_process(recipe, run.root) as learner,
    ):
        outcomes, _ = practise(runtime, teleop, learner, run.store, enough)
    return {
        "ticks": sum(outcome.ticks for outcome in outcomes),
        "falls_in_practice": sum(outcome.ticks < recipe.actor.max_ticks for outcome in outcomes),
        "after": score(load_whole(Bundle.load(run.bundle)), 200, world="twin"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--recipe", default="go2-walk")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-limit", action="store_true", help="without APRL")
    given = parser.parse_args()
    changes = {"seed": given.seed, "practice.episodes": TICKS} | (
        {"learner.limit.penalty": 0} if given.no_limit else {}
    )
    print(json.dumps(adapt(load_recipe(given.recipe, changes), RunFolder(given.out.resolve()))))
