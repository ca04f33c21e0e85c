"""Evaluation: frozen weights through the actor's own path, unassisted, judged by the simulator."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from robot_rl.actor.loop import Episode
from robot_rl.console.terminal import progress
from robot_rl.console.video import Clip, write_video
from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Simulated
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Images
from robot_rl.policies.loading import load_corrector
from robot_rl.policies.residual import Corrector
from robot_rl.recipes.config import Recipe
from robot_rl.recipes.rig import Rig, open_rig


@dataclass(frozen=True)
class Evaluation:
    episodes: int
    success: float
    interval: tuple[float, float]
    """Wilson's 95% interval of `success`."""
    mean_ticks: float
    """Over all episodes; a failure counts until it ends."""
    blunders: float
    """The share of episodes that did something not asked for, such as lift another cube."""
    late_ticks: int


@dataclass
class _Judge:
    robot: Simulated
    filming: bool
    frames: list[Images] = field(default_factory=list)
    success: bool = False

    def __call__(self) -> bool:
        if self.filming:
            self.frames.append(self.robot.snapshot())
        self.success = self.robot.succeeded()
        return self.success or self.robot.blundered()


def evaluate(recipe: Recipe, episodes: int, server: str | None = None) -> Evaluation:
    """Score the recipe's bundle on layouts that depend on the recipe's seed and that no training uses."""
    with open_rig(recipe, server) as rig:
        return evaluate_on(rig, load_corrector(recipe.load_bundle(), recipe.residual), episodes, "Evaluating")


def evaluate_on(
    rig: Rig, corrector: Corrector, episodes: int, title: str, video: Path | None = None
) -> Evaluation:
    robot = rig.robot
    if not isinstance(robot, Simulated):
        raise InputError("evaluation needs a simulated robot to judge success")
    if episodes < 1:
        raise InputError(f"evaluation needs at least 1 episode, not {episodes}")
    ticks, clips, successes, blunders = [], [], 0, 0
    with rig.actor(corrector) as actor, progress(title, episodes) as show:
        for number in range(episodes):
            judge = _Judge(robot, filming=video is not None and number < rig.recipe.practice.video_episodes)
            seed = episode_seed("evaluation", rig.recipe.seed, number)
            ticks.append(actor.run(Episode(number, seed, stop=judge)).ticks)
            successes, blunders = successes + judge.success, blunders + robot.blundered()
            if judge.frames:
                clips.append(Clip(judge.frames, judge.success, rig.robot.observe().instruction))
            show(number + 1, f"success {successes / (number + 1):.0%}")
    if video and clips:
        write_video(video, clips, rig.robot.spec.rate_hz)
    low, high = binomtest(successes, episodes).proportion_ci(method="wilson")
    interval = round(float(low), 3), round(float(high), 3)
    mean_ticks = round(float(np.mean(ticks)), 2)
    return Evaluation(
        episodes, successes / episodes, interval, mean_ticks, blunders / episodes, actor.late_ticks
    )
