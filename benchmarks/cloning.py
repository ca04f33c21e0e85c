"""The cloning-only control: the same residual, fitted to a run's demonstrations, with no RL.

    python benchmarks/cloning.py RUN

Every checkpoint is scored on the run's own evaluation layouts and the best is reported, which
flatters the control.
"""

import argparse
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from robot_rl.core.motion import MotionModel
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.eval import evaluate_on
from robot_rl.policies.fast_path.controller import ResidualController, load_controller
from robot_rl.policies.layers import weights_of
from robot_rl.policies.loading import load_residual
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.robot import open_runtime

CHECKPOINTS = (30, 60, 100, 300, 1000, 3000)


def demonstrations(
    run: RunFolder, controller: ResidualController, motion: MotionModel
) -> tuple[torch.Tensor, torch.Tensor]:
    with closing(EpisodeStore(run.store)) as store:
        good = {(o.actor, o.episode) for o in store.outcomes() if o.demonstration and o.verdict}
        ticks = [t for t in store.ticks() if (t.actor, t.episode) in good and t.control == "human"]
    states = np.array([tick.state for tick in ticks], np.float32)
    bases = np.array([tick.base or motion.hold(state) for tick, state in zip(ticks, states, strict=True)])
    observed = controller.observe(np.array([tick.features for tick in ticks]), states, bases)
    actions = controller.normaliser.action(np.array([tick.executed for tick in ticks], np.float32))
    return torch.from_numpy(observed), torch.from_numpy(actions)


def clone(run: RunFolder, episodes: int) -> dict[int, float]:
    recipe = load_recipe(run.recipe)
    torch.manual_seed(recipe.seed)
    controller = load_controller(recipe.load_bundle(), recipe.residual)
    policy, config = load_residual(recipe.load_bundle(), recipe.residual), recipe.learner
    optimiser = torch.optim.Adam(policy.parameters(), config.policy_rate)
    scores = {}
    with open_runtime(recipe) as runtime:
        observed, actions = demonstrations(run, controller, MotionModel(runtime.robot.spec))
        for step in range(1, CHECKPOINTS[-1] + 1):
            rows = torch.randint(len(observed), (config.batch_size,))
            inputs = observed[rows] + config.input_noise * torch.randn_like(observed[rows])
            optimiser.zero_grad()
            (policy.act(inputs) - actions[rows]).square().mean().backward()
            optimiser.step()
            if step in CHECKPOINTS:
                controller.policy.load(weights_of(policy), step)
                scores[step] = evaluate_on(runtime, controller, episodes, f"Cloned {step} steps").success
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--episodes", type=int, default=100)
    arguments = parser.parse_args()
    scores = clone(RunFolder(arguments.run), arguments.episodes)
    print(json.dumps({"best": max(scores.values()), "by_steps": scores}))
