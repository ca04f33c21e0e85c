"""Steps and seconds to 90% on gym-hil's PandaPickCube, for this learner and for LeRobot's SAC.

    make hil && .venv-hil/bin/python -m benchmarks.hil_race ours|lerobot --seed N [--steps 10000]

Both get the same scripted demonstrations, the sparse reward, no corrections and one core. Seconds count
from the first demonstration, without the pauses. Each pause scores the policy's mean action on the same
50 layouts, which no training uses. LeRobot's actor and learner take turns in one process, which spares
them their sockets. Its settings are those that its HIL-SERL configurations have for gym-hil.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.hil_task import NAME, PickCube, Step, episode
from robot_rl.actor.episode import Episode
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.subprocesses import learner_process

DEMONSTRATIONS, EVERY, LAYOUTS, FAILURES = 20, 10, 50, 5
OURS = {
    "robot.options.id": NAME,
    "teleop.class": "benchmarks.hil_task:Demonstrator",
    "reward.options.scale": 1.0,
    "actor.max_ticks": 101,
    "practice.test_every": 0,
    "practice.demonstrations": DEMONSTRATIONS,
    "practice.episodes": 10**6,
    "learner.updates_per_tick": 5,
    "learner.gamma": 0.95,
    "learner.weight_decay": 0.1,
    "learner.input_noise": 0.02,
    "learner.cloning": 0.2,
    "learner.self_imitation": 0.05,
}
"""On top of the recipe `gym`. With no corrections to imitate, it clones less than `pick` does."""


class Race:
    def __init__(self, seed: int, limit: int) -> None:
        self._seed, self._limit, self._began, self.steps = seed, limit, time.monotonic(), 0

    def over(self, episodes: int, succeeds: Callable[[int], bool]) -> bool:
        """After each episode of practice."""
        if episodes % EVERY:
            return False
        paused, tried, failures = time.monotonic(), 0, 0
        while tried < LAYOUTS and failures <= FAILURES:
            failures += not succeeds(episode_seed("evaluation", self._seed, tried))
            tried += 1
        figures = {"episodes": episodes, "steps": self.steps, "seconds": round(paused - self._began, 1)}
        reached = failures <= FAILURES
        print(json.dumps(figures | {"score": f"{tried - failures}/{tried}", "reached": reached}), flush=True)
        self._began += time.monotonic() - paused
        return reached or self.steps >= self._limit


def ours(seed: int, limit: int) -> None:
    recipe = load_recipe("gym", OURS | {"seed": seed})
    with (
        TemporaryDirectory() as folder,
        open_runtime(recipe) as runtime,
        closing(recipe.teleop(runtime.robot)) as teleop,
        learner_process(recipe, Path(folder)) as learner,
    ):
        race, poll = Race(seed, limit), teleop.poll

        def counting(observation: object) -> object:
            race.steps += (given := poll(observation)).action is None and not observation.ended
            return given

        def succeeds(layout: int) -> bool:
            controller = load_controller(Bundle.load(RunFolder(Path(folder)).bundle), recipe.residual)
            with runtime.actor(controller) as actor:
                actor.run(Episode(0, layout, stop=runtime.robot.succeeded))
            return runtime.robot.succeeded()

        teleop.poll = counting
        practise(
            runtime, teleop, learner, Path(folder, "store"), lambda episodes: race.over(episodes, succeeds)
        )


def lerobot(seed: int, limit: int) -> None:
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.gaussian_actor.configuration_gaussian_actor import GaussianActorConfig
    from lerobot.policies.gaussian_actor.modeling_gaussian_actor import GaussianActorPolicy
    from lerobot.rl.algorithms.sac.configuration_sac import SACAlgorithmConfig
    from lerobot.rl.algorithms.sac.sac_algorithm import SACAlgorithm
    from lerobot.rl.buffer import ReplayBuffer, concatenate_batch_transitions

    key, env = "observation.state", PickCube()
    torch.manual_seed(seed)
    config = GaussianActorConfig(
        input_features={key: PolicyFeature(FeatureType.STATE, (21,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (3,))},
        num_discrete_actions=3,
        latent_dim=64,
    )
    config.policy_kwargs.std_max = 5.0
    sac, policy = SACAlgorithmConfig.from_policy_config(config), GaussianActorPolicy(config)
    sac.discount, sac.temperature_init, sac.utd_ratio, sac.grad_clip_norm = 0.97, 0.01, 2, 10.0
    algorithm = SACAlgorithm(policy, sac)
    algorithm.make_optimizers_and_scheduler()
    online, shown = (ReplayBuffer(100_000, "cpu", [key], use_drq=False) for _ in range(2))
    batches = (concatenate_batch_transitions(online.sample(128), shown.sample(128)) for _ in count())

    def batch(seen: Array) -> dict[str, torch.Tensor]:
        return {key: torch.tensor(seen)[None]}

    def keep(replay: ReplayBuffer, step: Step) -> None:
        seen, action, reward, following, terminated, truncated = step
        replay.add(batch(seen), torch.tensor(action)[None], reward, batch(following), terminated, truncated)

    def explore(seen: Array) -> Array:
        return policy.select_action(batch(seen))[0].numpy()

    @torch.no_grad()
    def exploit(seen: Array) -> Array:
        mean = policy.actor(batch(seen))[2][0].tanh()
        return np.float32([*mean, policy.discrete_critic(batch(seen)).argmax()])

    race, seeds = Race(seed, limit), (episode_seed("practice/robot", seed, number) for number in count())
    for _ in range(DEMONSTRATIONS):
        for step in episode(env, next(seeds), lambda _: env.scripted()):
            keep(shown, step)
    for episodes in count(1):
        for step in episode(env, next(seeds), explore):
            keep(online, step)
            race.steps += 1
            if race.steps >= config.online_step_before_learning:
                algorithm.update(batches)
        if race.over(episodes, lambda layout: any(step[2] for step in episode(env, layout, exploit))):
            return


if __name__ == "__main__":
    racers = {racer.__name__: racer for racer in (ours, lerobot)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("racer", choices=racers)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=10_000, help="of practice, after which it gives up")
    parser.add_argument("--core", type=int, default=min(os.sched_getaffinity(0)))
    given = parser.parse_args()
    os.sched_setaffinity(0, [given.core])
    torch.set_num_threads(1)
    racers[given.racer](given.seed, given.steps)
