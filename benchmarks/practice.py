"""How many practice episodes a recipe needs to reach 90%, and where it ends.

    python benchmarks/practice.py RECIPE --out RUN --seed N [--episodes N] [--until-reached]
                                  [--bundle B] [--shaping W] [--help-level none|replay|return|guide|full]

The run is that of `robot-rl train`, with pauses to score the weights so far. Each pause uses the same
100 layouts and gives up at the 11th failure. The score at the end is on 100 further layouts, and
the starting policy's on 30 of those.
"""

import argparse
import json
import time
from contextlib import closing
from itertools import count
from pathlib import Path

from robot_rl.actor.episode import Episode
from robot_rl.core.seeds import episode_seed
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.data.run import RunFolder
from robot_rl.jobs.eval import evaluate_on
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import RobotRuntime, open_runtime
from robot_rl.runtime.runs import require_absent
from robot_rl.runtime.subprocesses import learner_process

EVERY = 20
"""Episodes between pauses. The learner saves every 10, demonstrations included."""
LAYOUTS, FAILURES = range(1000, 1100), 10
NO_CORRECTIONS, RETURNS = {"teleop.options.corrections": 0}, {"help.returns": 0.5}
LEVELS = {
    "none": NO_CORRECTIONS | {"help.replay": False},
    "replay": NO_CORRECTIONS,
    "return": NO_CORRECTIONS | RETURNS,
    "guide": NO_CORRECTIONS | {"help.guide_ticks": 60},
    "full": RETURNS,
}
"""`guide` is JSRL's roll-in, for `stack`. At every level the reward model is given the demonstrations."""


def reliable(runtime: RobotRuntime, bundle: Bundle) -> bool:
    robot, failures = runtime.robot, count(1)
    with runtime.actor(load_controller(bundle, runtime.recipe.residual), Defaults.of(bundle).limits) as actor:
        for number in LAYOUTS:
            seen = []

            def stop(seen: list[bool] = seen) -> bool:
                seen.append(robot.succeeded())
                return seen[-1] or robot.blundered()

            actor.run(Episode(number, episode_seed("evaluation", runtime.recipe.seed, number), stop=stop))
            if not seen[-1] and next(failures) > FAILURES:
                return False
    return True


def measure(recipe: Recipe, run: RunFolder, until_reached: bool) -> dict[str, object]:
    require_absent(run.store)
    reached, paused, began = None, 0.0, time.monotonic()

    def score(bundle: Bundle, episodes: int) -> float | None:
        if until_reached:
            return None
        controller, limits = load_controller(bundle, recipe.residual), Defaults.of(bundle).limits
        return evaluate_on(runtime, controller, episodes, "Evaluating", limits=limits).success

    def pause(episodes: int) -> bool:
        nonlocal reached, paused
        if episodes % EVERY == 0 and not reached:
            paused -= time.monotonic()
            reached = episodes if reliable(runtime, Bundle.load(run.bundle)) else None
            paused += time.monotonic()
        return bool(reached) and until_reached

    with open_runtime(recipe) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        before = score(recipe.load_bundle(), 30)
        with learner_process(recipe, run.root) as learner:
            outcomes, _ = practise(runtime, teleop, learner, enough=pause)
        after = score(Bundle.load(run.bundle), 100)
    shown, corrected = (
        round(sum(o.human_ticks for o in outcomes if o.demonstration == kind) / runtime.robot.spec.rate_hz)
        for kind in (True, False)
    )
    return {
        "success_before": before,
        "success_after": after,
        "episodes_to_90": reached,
        "false_dones": sum(outcome.false_done for outcome in outcomes),
        "demonstration_seconds": shown,
        "correction_seconds": corrected,
        "successes_in_last_20": sum(bool(outcome.verdict) for outcome in outcomes[-20:]),
        "minutes_without_pauses": round((time.monotonic() - began - paused) / 60, 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--bundle", help="the starting policy, in place of the recipe's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--shaping", type=float, help="the weight of progress in the reward")
    parser.add_argument("--until-reached", action="store_true", help="stop at 90%%, and score nothing else")
    parser.add_argument("--help-level", choices=LEVELS, help="default: as in the recipe")
    given = parser.parse_args()
    overrides = {"seed": given.seed, "practice.episodes": given.episodes} | LEVELS.get(given.help_level, {})
    overrides |= {"bundle": given.bundle} if given.bundle else {}
    overrides |= {} if given.shaping is None else {"practice.shaping": given.shaping}
    print(
        json.dumps(
            measure(load_recipe(given.recipe, overrides), RunFolder(given.out.resolve()), given.until_reached)
        )
    )
