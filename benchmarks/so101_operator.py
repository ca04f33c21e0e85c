"""The scripted leader on the SO-101's twin: its demonstrations, its recoveries, and the cost of a tick."""

import time
from collections.abc import Callable

import numpy as np

from robot_rl.actor.safety import SafetyLayer
from robot_rl.core.clock import LockstepClock
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array, Observation
from robot_rl.sim.so101.model import from_radians
from robot_rl.sim.so101.operator import ScriptedLeader
from robot_rl.sim.so101.robot import SimSO101

LAYOUTS, MOST_TICKS = 40, 450

type Policy = Callable[[Observation], Array | None]


def episode(
    robot: SimSO101, operator: ScriptedLeader, seed: int, policy: Policy | None
) -> tuple[Array, Array]:
    """With no `policy`, a demonstration. Returns the commands, and which were human. Nothing is drawn."""
    robot.reset(seed)
    operator.begin(seed, demonstrate=policy is None)
    safety, commands, human = SafetyLayer(MotionModel(robot.spec), 1.0), [], []
    for _ in range(MOST_TICKS):
        observation = Observation({}, from_radians(robot.data.qpos[:6]).astype(np.float32), "", 0.0)
        given = operator.poll(observation)
        if given.end_episode:
            break
        action = policy(observation) if policy else None
        command = safety.clear(action if given.action is None else given.action, observation, 0.0).command
        assert command is not None
        robot.command(command)
        commands.append(command)
        human.append(given.action is not None)
    return np.array(commands), np.array(human)


def stalling(robot: SimSO101, seed: int) -> Policy:
    return lambda observation: None


def spoiled(change: Callable[[Array, np.random.Generator], object]) -> Callable[[SimSO101, int], Policy]:
    """A policy that repeats the layout's demonstration after a `change`, and stalls once it is overruled."""

    def make(robot: SimSO101, seed: int) -> Policy:
        commands, _ = episode(robot, ScriptedLeader(robot), seed, None)
        change(commands, np.random.default_rng(seed))
        rows = iter(commands)

        def policy(observation: Observation) -> Array | None:
            nonlocal rows
            if (row := next(rows, None)) is not None and np.abs(row - observation.state)[:5].max() > 20:
                rows = iter(())
            return row

        return policy

    return make


def _miss(commands: Array, rng: np.random.Generator) -> None:
    commands[:, :5] += np.linspace(0, 3, len(commands)).clip(0, 1)[:, None] * rng.normal(0, 4, 5)


def _drop(commands: Array, rng: np.random.Generator) -> None:
    commands[round(rng.uniform(0.6, 0.72) * len(commands)) :, 5] = 42


POLICIES = {"stalls": stalling, "misses the cube": spoiled(_miss), "drops the cube": spoiled(_drop)}


def main() -> None:
    robot = SimSO101(LockstepClock())
    operator = ScriptedLeader(robot)
    for name, make in {"demonstration": lambda robot, seed: None, **POLICIES}.items():
        ticks, helped, failed = [], 0, []
        for seed in range(LAYOUTS):
            _, human = episode(robot, operator, seed, make(robot, seed))
            ticks.append(len(human))
            helped += bool(human.any())
            failed += [seed] * (not operator.verdict())
        low, median, high = np.percentile(ticks, [0, 50, 100]) / robot.spec.rate_hz
        print(
            f"{name}: {LAYOUTS - len(failed)} of {LAYOUTS} succeed, the operator drives in {helped}, "
            f"median {median:.1f} s ({low:.1f} to {high:.1f}), failed seeds {failed}"
        )
    commands, _ = episode(robot, operator, 0, None)
    robot.reset(0)
    robot.observe()
    began = time.process_time()
    for command in commands:
        robot.command(command)
        robot.observe()
    seconds = (time.process_time() - began) / len(commands)
    print(f"physics and both cameras: {1000 * seconds:.1f} ms of CPU a tick")


if __name__ == "__main__":
    main()
