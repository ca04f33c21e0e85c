"""From a recipe to the parallel worlds in which its policy is post-trained."""

from contextlib import ExitStack, closing
from itertools import count as numbers

import numpy as np
import torch
from torch import Tensor

from robot_rl.actor.cropping import CroppedRobot
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.plugins import construct, load_class
from robot_rl.core.protocols import Measured, Simulated
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Observation
from robot_rl.policies.devices import has_gpu
from robot_rl.policies.parts import centred
from robot_rl.recipes.schema import Recipe
from robot_rl.sim.batched.worlds import Seen, Step, Worlds

_CPU_WORLDS, _GPU_WORLDS, _ROBOTS = 64, 256, 8


def open_worlds(recipe: Recipe, seed: int) -> Worlds:
    """Those under `[worlds]`, or else the simulator under `[robot]`, many times over."""
    backend, given, options = recipe.pretrain.backend, recipe.posttrain.worlds, recipe.robot.options
    count = given or (_GPU_WORLDS if backend in ("auto", "warp") and has_gpu() else _CPU_WORLDS)
    count = min(count, recipe.posttrain.chunks)
    if recipe.worlds.name:
        return recipe.worlds(count, backend, seed)
    robot = load_class(recipe.robot.name)
    # Another simulator may need another MuJoCo than ours, so ours are told by name and not imported.
    kind = f"{robot.__module__}.{robot.__name__}"
    if kind == "robot_rl.sim.franka.robot.SimFranka":
        from robot_rl.sim.franka.cell import PICK
        from robot_rl.sim.franka.vec_env import PosttrainingEnv

        return PosttrainingEnv(count, backend, seed, options.get("task", PICK), ticks=recipe.actor.max_ticks)
    if kind == "robot_rl.sim.gym_robot.GymRobot":
        return construct("robot_rl.sim.gym_worlds:GymWorlds", count, backend, seed, options=options)
    if not (isinstance(robot, type) and issubclass(robot, Simulated)) or issubclass(robot, Measured):
        raise InputError(
            f"posttrain needs a simulator whose episodes end in success, and {recipe.robot.name} is not one; "
            "name one under [robot], or a class under [worlds]"
        )
    return RobotWorlds(recipe, min(count, given or _ROBOTS), seed)


class RobotWorlds:
    """Copies of a simulated robot, stepped in turn. Success ends an episode, with a reward of 1."""

    device = "cpu"

    def __init__(self, recipe: Recipe, count: int, seed: int) -> None:
        self.count, self._limit, self._clock = count, recipe.actor.max_ticks, LockstepClock()
        with ExitStack() as stack:
            self._robots = [stack.enter_context(closing(recipe.robot(self._clock))) for _ in range(count)]
            cameras = recipe.cameras
            self._views = [CroppedRobot(robot, cameras.crops, names=cameras.names) for robot in self._robots]
            self.close = stack.pop_all().close
        self.spec, self.wiring = self._views[0].spec, centred(self._views[0].spec)
        self._seeds = (episode_seed("posttraining", seed, number) for number in numbers())
        self._ticks, self.instructions = np.zeros(count, int), [""] * count

    def reset(self) -> Seen:
        return self._see([self._begin(world) for world in range(self.count)])

    def step(self, actions: Tensor) -> Step:
        for view, action in zip(self._views, actions.numpy(), strict=True):
            view.command(action)
        self._clock.sleep_until(self._clock.now() + 1 / self.spec.rate_hz)
        self._ticks += 1
        finals = [view.observe() for view in self._views]
        success = torch.tensor([bool(robot.succeeded()) for robot in self._robots])
        failed = [
            robot.blundered() or bool(seen.ended) for robot, seen in zip(self._robots, finals, strict=True)
        ]
        terminated = success | torch.tensor(failed)
        truncated = torch.from_numpy(self._ticks >= self._limit) & ~terminated
        ended = (terminated | truncated).tolist()
        seen = [self._begin(world) if ended[world] else final for world, final in enumerate(finals)]
        reward, survival = success.float(), torch.ones(self.count)
        return Step(
            self._see(seen), self._see(finals), reward, terminated, truncated, survival, {"success": reward}
        )

    def _begin(self, world: int) -> Observation:
        self._views[world].reset(next(self._seeds))
        seen = self._views[world].observe()
        self._ticks[world], self.instructions[world] = 0, seen.instruction
        return seen

    def _see(self, rows: list[Observation]) -> Seen:
        images = {
            c.name: torch.from_numpy(np.stack([o.images[c.name] for o in rows])) for c in self.spec.cameras
        }
        states = np.stack([each.state for each in rows], dtype=np.float32)
        return Seen(torch.from_numpy(states), torch.zeros(self.count, 0), images)
