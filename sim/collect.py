"""Demonstrations for pretraining: the scripted expert, knocked about so that it shows how to recover."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array
from robot_rl.policies.lessons import Demonstrations
from robot_rl.policies.scaling import Scaling, stack_frames
from robot_rl.sim.franka import SimFranka
from robot_rl.sim.task import Moving

_AFTER_SUCCESS = 6
"""Ticks recorded past success, so that the last chunks of a task have labels."""
_SHOVES, _SHOVE_TICKS = 2.8, 3
"""How many shoves an episode of full length gets on average, and how long one may last."""


def collect(
    robot: SimFranka,
    motion: MotionModel,
    seeds: Sequence[int],
    max_ticks: int,
    on_episode: Callable[[int], None],
) -> Demonstrations:
    scaling, task = Scaling(robot.spec), robot.task
    deltas = np.array([channel.mode == "delta" for channel in robot.spec.action])
    # Pages of this are only committed as they are written, so the frames are never held twice.
    shape = stack_frames(robot.spec, robot.observe().images).shape
    frames = np.empty((len(seeds) * max_ticks, *shape), np.uint8)
    rows: dict[str, list[Any]] = defaultdict(list)
    for episode, seed in enumerate(seeds):
        rng = np.random.default_rng([seed, 1])
        robot.reset(seed)
        noise = rng.uniform(0.0, 0.25) * deltas
        shove: Array = np.zeros(len(deltas))
        shove_until, succeeded_ticks = 0, 0
        for tick in range(max_ticks):
            observation, truth = robot.observe(), robot.truth()
            label = motion.limit(observation.state, task.expert(truth, observation.state))
            if tick >= shove_until and rng.random() < _SHOVES / max_ticks:
                shove_until = tick + int(rng.integers(1, _SHOVE_TICKS + 1))
                shove = np.where(deltas, rng.uniform(-1, 1, len(deltas)), rng.choice([-1, 1], len(deltas)))
            scaled = shove if tick < shove_until else scaling.action(label) + rng.normal(0.0, noise)
            executed = motion.limit(observation.state, scaling.command(scaled).astype(np.float32))
            frames[len(rows["states"])] = stack_frames(robot.spec, observation.images)
            for name, value in {
                "instructions": observation.instruction,
                "states": observation.state,
                "labels": label,
                "executed": executed,
                "disturbed": tick < shove_until,
                "hints": task.hints(truth),
                "episodes": episode,
            }.items():
                rows[name].append(value)
            robot.command(executed)
            succeeded_ticks += robot.succeeded()
            if succeeded_ticks > _AFTER_SUCCESS or (robot.blundered() and isinstance(task, Moving)):
                break
        on_episode(episode + 1)
    instructions = rows.pop("instructions")
    arrays = {name: np.array(values) for name, values in rows.items()}
    views = {camera.name: frames[: len(instructions), i] for i, camera in enumerate(robot.spec.cameras)}
    return Demonstrations(views, instructions, taught=np.ones(len(instructions), bool), **arrays)
