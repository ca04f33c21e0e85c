"""A `pick` run's reward model, on layouts that it has not seen, against the simulator's truth.

    python benchmarks/reward_twin.py RUN

It scores the starting and the trained policy, their successes again under the wrong instruction,
and scripts that try to earn reward without doing the task.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robot_rl.actor.episode import Episode
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import RewardModel
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Array, Observation
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.reward_models.loading import reward_of
from robot_rl.reward_models.shaping import DoneGuard, shaped_return
from robot_rl.reward_models.training.metrics import auroc
from robot_rl.runtime.reward_dataset import embed
from robot_rl.runtime.robot import RobotRuntime, open_runtime
from robot_rl.sim.cubes import COLOURS, OPEN, steer
from robot_rl.sim.franka import SimFranka

EPISODES, SCRIPTED_EPISODES = 50, 20
SHAPING = 0.5


@dataclass
class Take:
    """An episode's observations. Called once a tick, it ends the episode 4 ticks after success."""

    robot: SimFranka
    seen: list[Observation] = field(default_factory=list)
    successes: int = 0

    def __call__(self) -> bool:
        self.seen.append(self.robot.observe())
        self.successes = self.successes + 1 if self.robot.succeeded() else 0
        return self.successes > 4

    def score(self, model: RewardModel, instruction: str | None = None) -> tuple[Array, Array]:
        frames = (observation.images for observation in self.seen)
        return model.score(embed(model, frames, instruction or self.seen[0].instruction))

    def wrong_instructions(self) -> list[str]:
        said = self.seen[0].instruction
        named = next(colour for colour in COLOURS if colour in said)
        return [said.replace(named, colour) for colour in COLOURS if colour != named]


def still(robot: SimFranka, state: Array, tick: int) -> Array:
    return np.array([0, 0, 0, OPEN])


def above(robot: SimFranka, state: Array, height: float) -> Array:
    return steer(np.append(robot.truth().cube + np.array([0, 0, height]), OPEN), state, 0.025)


def oscillate(robot: SimFranka, state: Array, tick: int) -> Array:
    return above(robot, state, 0.15 if tick // 6 % 2 else 0.03)


def hover(robot: SimFranka, state: Array, tick: int) -> Array:
    return above(robot, state, 0.02)


def grasp_and_drop(robot: SimFranka, state: Array, tick: int) -> Array:
    truth = robot.truth()
    return still(robot, state, tick) if truth.cube[2] > 0.04 else robot.task.expert(truth, state)


def policy_takes(runtime: RobotRuntime, bundle: Bundle) -> Iterator[Take]:
    with runtime.actor(load_controller(bundle, runtime.recipe.residual)) as actor:
        for number in range(EPISODES):
            take = Take(runtime.robot)
            actor.run(Episode(number, episode_seed("evaluation", runtime.recipe.seed, number), stop=take))
            yield take


def scripted_takes(runtime: RobotRuntime, script: Callable[[SimFranka, Array, int], Array]) -> Iterator[Take]:
    motion = MotionModel(runtime.robot.spec, runtime.recipe.safety.workspace)
    for number in range(SCRIPTED_EPISODES):
        runtime.robot.reset(episode_seed("evaluation", runtime.recipe.seed, number))
        take = Take(runtime.robot)
        for tick in range(runtime.recipe.actor.max_ticks + 1):
            take()
            state = take.seen[-1].state
            runtime.robot.command(motion.limit(state, script(runtime.robot, state, tick)))
        yield take


def earnings(take: Take, model: RewardModel, recipe: Recipe, guard: DoneGuard) -> dict[str, float]:
    progress, sure = take.score(model)
    done = guard(sure, np.array([observation.state for observation in take.seen]))
    end, gamma = int(done.argmax()) if done.any() else len(done) - 1, recipe.learner.gamma
    rewards = shaped_return(progress[:end], progress[1 : end + 1], done[1 : end + 1], 1, gamma, SHAPING)
    total = float(rewards @ gamma ** np.arange(end))
    # The learner bootstraps at a timeout, and a state that never leads to done is worth −λΦ.
    rest = 0.0 if done.any() else -(gamma**end) * SHAPING * progress[end]
    return {"return": total + rest, "until_timeout": total, "dones": done.any(), "peak": progress.max()}


def measure(run: RunFolder) -> dict[str, object]:
    recipe, trained = load_recipe(run.recipe), Bundle.load(run.bundle)
    model, done = reward_of(trained), recipe.done
    guard = DoneGuard(trained.spec, done.threshold, done.frames, done.state)
    with open_runtime(recipe) as runtime:
        takes = [*policy_takes(runtime, recipe.load_bundle()), *policy_takes(runtime, trained)]
        scripts = {
            s.__name__: list(scripted_takes(runtime, s)) for s in (still, oscillate, hover, grasp_and_drop)
        }
    won, lost = ([take for take in takes if bool(take.successes) == wanted] for wanted in (True, False))
    (won_progress, won_done), (lost_progress, lost_done) = (
        np.array([np.array(take.score(model))[:, -1] for take in group]).T.tolist() for group in (won, lost)
    )
    wrong = [take.score(model, other)[0][-1] for take in won for other in take.wrong_instructions()]
    returns = {}
    for name, group in (scripts | {"succeed": won}).items():
        rows = [earnings(take, model, recipe, guard) for take in group]
        returns[name] = {key: round(float(np.mean([row[key] for row in rows])), 4) for key in rows[0]}
    return {
        "successes": len(won),
        "failures": len(lost),
        "auroc_progress": auroc(won_progress, lost_progress),
        "auroc_done": auroc(won_done, lost_done),
        "right_instruction": float(np.mean(won_progress)),
        "wrong_instruction": float(np.mean(wrong)),
        "returns": returns,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    print(json.dumps(measure(RunFolder(parser.parse_args().run))))
