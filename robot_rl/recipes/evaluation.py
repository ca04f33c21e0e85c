"""Evaluation: frozen weights through the actor's own path, unassisted, judged by the simulator."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from scipy.stats import binomtest, sem, t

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
    stalled_ticks: int
    """Ticks on which the robot waited for a chunk, other than an episode's first."""
    ticks_to_finish: float | None
    """The mean of the successes."""
    ticks_interval: tuple[float, float] | None
    """Its 95% interval."""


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
    ticks, finished, clips, blunders = [], [], [], 0
    with rig.actor(corrector) as actor, progress(title, episodes) as show:
        for number in range(episodes):
            judge = _Judge(robot, filming=video is not None and number < rig.recipe.practice.video_episodes)
            seed = episode_seed("evaluation", rig.recipe.seed, number)
            ticks.append(actor.run(Episode(number, seed, stop=judge)).ticks)
            finished += ticks[-1:] if judge.success else []
            blunders += robot.blundered()
            if judge.frames:
                clips.append(Clip(judge.frames, judge.success, rig.robot.observe().instruction))
            show(number + 1, f"success {len(finished) / (number + 1):.0%}")
    if video and clips:
        write_video(video, clips, rig.robot.spec.rate_hz)
    low, high = binomtest(len(finished), episodes).proportion_ci(method="wilson")
    return Evaluation(
        episodes=episodes,
        success=len(finished) / episodes,
        interval=(round(float(low), 3), round(float(high), 3)),
        mean_ticks=round(fmean(ticks), 2),
        blunders=blunders / episodes,
        late_ticks=actor.late_ticks,
        stalled_ticks=actor.stalled_ticks,
        ticks_to_finish=round(fmean(finished), 2) if finished else None,
        ticks_interval=_interval_of_mean(finished),
    )


def _interval_of_mean(values: list[int]) -> tuple[float, float] | None:
    if len(values) < 2:
        return None
    margin = float(t.ppf(0.975, len(values) - 1) * sem(values))
    return round(fmean(values) - margin, 2), round(fmean(values) + margin, 2)
