"""What practice with nobody there achieves on the Franka twin, and how soon it stops when things go wrong.

    python benchmarks/unattended.py learn --out RUN [--seed N] [--episodes 300]
    python benchmarks/unattended.py faults --out RUN [--seed N]

`learn` runs `pick-unattended` until the learned done has its record, scores that policy, goes on for
`--episodes` more and scores it again. Both scores are on the same 100 fresh layouts. The simulator's truth is
also noted in each unattended episode, to score the model's verdicts.

`faults` goes on from copies of that run, once for each fault, and counts the episodes from the fault to
the call for a person.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from robot_rl.actor.link import LearnerLink
from robot_rl.console.labels import OFFERED, least_sure
from robot_rl.core.records import missing_record
from robot_rl.core.types import Outcome
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.eval import evaluate_on
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import RobotRuntime, open_runtime
from robot_rl.runtime.runs import require_absent
from robot_rl.runtime.subprocesses import learner_process

LAYOUTS, SOUND, MOST = 100, 3, 20
"""A fault comes after `SOUND` episodes, and is given up on after `MOST` more."""


def recipe_of(seed: int, episodes: int, **overrides: object) -> Recipe:
    return load_recipe("pick-unattended", {"seed": seed, "practice.episodes": episodes, **overrides})


def go_on(runtime: RobotRuntime, run: RunFolder, enough: Callable[[int], bool] = lambda _: False) -> None:
    recipe = runtime.recipe
    with closing(recipe.teleop(runtime.robot)) as teleop, learner_process(recipe, run.root) as learner:
        practise(runtime, teleop, learner, run.store, enough, test_start=False)


def stored(run: RunFolder) -> list[Outcome]:
    with closing(EpisodeStore(run.store)) as store:
        return store.outcomes()


def practised(outcomes: list[Outcome]) -> int:
    return sum(outcome.counts and not outcome.demonstration for outcome in outcomes)


def score(runtime: RobotRuntime, run: RunFolder) -> float:
    bundle = Bundle.load(run.bundle)
    controller, limits = load_controller(bundle, runtime.recipe.residual), Defaults.of(bundle).limits
    return evaluate_on(runtime, controller, LAYOUTS, "Evaluating", None, limits).success


def learn(run: RunFolder, seed: int, episodes: int) -> dict[str, object]:
    require_absent(run.store)
    with open_runtime(recipe := recipe_of(seed, episodes)) as runtime:
        console, robot, truth = runtime.console, runtime.robot, {}
        go_on(runtime, run, lambda _: not missing_record(console.outcomes, recipe.done.record))
        attended, before = stored(run), score(runtime, run)
        print(json.dumps({"attended_episodes": len(attended), "success_before": before}), flush=True)
        observe = robot.observe

        def noting() -> object:
            if console.status.phase == "running":
                truth[console.status.episode] = robot.succeeded()
            return observe()

        with patch.object(robot, "observe", noting):
            go_on(replace(runtime, recipe=recipe_of(seed, practised(attended) + episodes)), run)
        after = score(runtime, run)
    alone = stored(run)[len(attended) :]
    judged = [outcome for outcome in alone if outcome.judge == "model" and outcome.counts]
    said, was = np.array([(outcome.verdict, truth[outcome.episode]) for outcome in judged]).T
    wrong = [o.verdict != truth[o.episode] for o in least_sure(judged, recipe.done.threshold)]
    return {
        "attended_episodes": len(attended),
        "success_before": before,
        "unattended_episodes": len(judged),
        "success_after": after,
        "calls": [outcome.call for outcome in alone if outcome.call],
        "doubted": sum(outcome.judge == "model" and outcome.discarded for outcome in alone),
        "false_successes": int((said & ~was).sum()),
        "missed_successes": int((~said & was).sum()),
        "wrong_among_first_reviewed": {n: sum(wrong[:n]) for n in (OFFERED, 2 * OFFERED)},
        "true_success_by_50": [round(float(was[i : i + 50].mean()), 2) for i in range(0, len(was), 50)],
        "robot_minutes": round(sum(o.ticks for o in alone) / 60 / runtime.robot.spec.rate_hz, 1),
    }


def out_of_reach(runtime: RobotRuntime, stack: ExitStack) -> None:
    runtime.robot._cell.data.joint("cube0").qpos[:2] = 0.76, 0.1


def cover(camera: str) -> Callable[[RobotRuntime, ExitStack], None]:
    def covering(runtime: RobotRuntime, stack: ExitStack) -> None:
        observe, rng = runtime.robot.observe, np.random.default_rng(0)

        def dark() -> object:
            seen = observe()
            noise = rng.integers(10, 30, seen.images[camera].shape, np.uint8)
            return replace(seen, images={**seen.images, camera: noise})

        stack.enter_context(patch.object(runtime.robot, "observe", dark))

    return covering


def done_at_random(runtime: RobotRuntime, stack: ExitStack) -> None:
    """It fires at a tick that is drawn evenly from the first two seconds, whatever the guards say."""
    done = LearnerLink.done

    def firing(link: LearnerLink, episode: int) -> bool:
        tick = int(np.random.default_rng(episode).integers(20))
        return done(link, episode) or runtime.console.status.tick >= tick

    stack.enter_context(patch.object(LearnerLink, "done", firing))


def always_done(run: RunFolder) -> None:
    """The classifier's last bias is raised in the checkpoint. The recipe's `done.state` still guards it."""
    saved = Bundle.load(run.checkpoint)
    weights = dict(saved.parts["reward"].weights)
    weights[last] = weights[last := max(n for n in weights if n.startswith("done.") and "bias" in n)] + 100
    Bundle(saved.spec, {**saved.parts, "reward": replace(saved.parts["reward"], weights=weights)}).save(
        run.checkpoint
    )


FAULTS = {
    "cube out of reach": out_of_reach,
    "front camera covered": cover("front"),
    "wrist camera covered": cover("wrist"),
    "done fires at random": done_at_random,
    "done always says yes": None,
}


def fault(source: RunFolder, seed: int, name: str) -> dict[str, object]:
    earlier, begin = stored(source), FAULTS[name]
    sound = SOUND if begin else 0
    recipe = recipe_of(seed, practised(earlier) + sound + MOST, **{"teleop.options.calls": 0})
    with TemporaryDirectory() as folder, open_runtime(recipe) as runtime, ExitStack() as stack:
        run, first = RunFolder(shutil.copytree(source.root, Path(folder, "run"))), len(earlier)
        if not begin:
            always_done(run)

        def enough(count: int) -> bool:
            nonlocal first
            if begin and first == len(earlier) and count == practised(earlier) + sound:
                first = len(runtime.console.outcomes)
                begin(runtime, stack)
            return False

        go_on(runtime, run, enough)
        since = stored(run)[first:]
    return {"episodes": sum(not o.reset for o in since), "call": since[-1].call}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("learn", "faults"))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=300)
    given = parser.parse_args()
    folder = RunFolder(given.out.resolve())
    if given.part == "learn":
        print(json.dumps(learn(folder, given.seed, given.episodes)))
    else:
        for kind in FAULTS:
            print(json.dumps({"fault": kind} | fault(folder, given.seed, kind)), flush=True)
