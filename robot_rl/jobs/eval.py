"""Evaluation: frozen weights through the actor's own path, unassisted, judged by a simulator or person."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.core.errors import InputError, Stopped
from robot_rl.core.protocols import Measured, Simulated, Teleop
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import ResidualLimits
from robot_rl.data.defaults import Defaults
from robot_rl.data.recorder import Recorder
from robot_rl.policies.fast_path.controller import ResidualController, load_controller
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.statistics import Comparison, Evaluation, Trial, comparison, evaluation
from robot_rl.reporting.terminal import progress
from robot_rl.reporting.video import Clip, FrameFile, write_video
from robot_rl.runtime.robot import RobotRuntime, open_runtime, serving
from robot_rl.runtime.session import Session


@dataclass
class _Judge:
    robot: Simulated
    filming: bool
    frames: FrameFile = field(default_factory=FrameFile)
    success: bool = False
    measures: dict[str, float] = field(default_factory=dict)

    def __call__(self) -> bool:
        robot = self.robot
        if self.filming and (picture := robot.snapshot()):
            self.frames.append(picture)
        self.success = robot.succeeded()
        if isinstance(robot, Measured):
            self.measures = robot.measures()
        return (self.success and not isinstance(robot, Measured)) or robot.blundered()


def evaluate(recipe: Recipe, episodes: int, server: str | None = None) -> Evaluation:
    """Score the recipe's bundle on layouts that depend on the recipe's seed and that no training uses.

    If the recipe's teleop is a person's, that person judges.
    """
    return _side_by_side([recipe], episodes, server)[0][0]


def compare(recipe: Recipe, against: str, episodes: int, server: str | None = None) -> Comparison:
    """The recipe's bundle and another take turns on each layout, in an order that the judge is not told."""
    scores, trials = _side_by_side(
        [recipe, msgspec.structs.replace(recipe, bundle=against)], episodes, server
    )
    return comparison(scores[0], scores[1], trials[0], trials[1])


def evaluate_on(
    runtime: RobotRuntime,
    controller: ResidualController,
    episodes: int,
    title: str,
    video: Path | None = None,
    limits: ResidualLimits | None = None,
) -> Evaluation:
    """By the simulator."""
    with runtime.actor(controller, limits) as actor:
        [trials] = run_trials(runtime, [actor], episodes, title, None, video)
    return _evaluation(trials, actor)


def _evaluation(trials: dict[int, Trial], actor: Actor) -> Evaluation:
    delay = actor.policy_stack.base.latency if actor.policy_stack else None
    return evaluation(trials, actor.late_ticks, actor.stalled_ticks, delay)


def _side_by_side(
    recipes: Sequence[Recipe], episodes: int, server: str | None
) -> tuple[list[Evaluation], list[dict[int, Trial]]]:
    bundles = [recipe.load_bundle() for recipe in recipes]
    controllers = [(load_controller(b, recipes[0].residual), Defaults.of(b).limits) for b in bundles]
    if limits := [limit for bundle in bundles if (limit := Defaults.of(bundle).max_ticks)]:
        recipes = [recipe.filled({"actor.max_ticks": max(limits)}) for recipe in recipes]
    with ExitStack() as stack:
        runtime = stack.enter_context(open_runtime(recipes[0], server))
        runtimes = [runtime, *(replace(runtime, policy=stack.enter_context(serving(r))) for r in recipes[1:])]
        actors = [stack.enter_context(r.actor(*c)) for r, c in zip(runtimes, controllers, strict=True)]
        teleop = (
            stack.enter_context(closing(runtime.recipe.teleop(runtime.robot)))
            if runtime.recipe.attended
            else None
        )
        trials = run_trials(runtime, actors, episodes, "Evaluating", teleop)
    return [_evaluation(*pair) for pair in zip(trials, actors, strict=True)], trials


def run_trials(
    runtime: RobotRuntime,
    actors: Sequence[Actor],
    episodes: int,
    title: str,
    person: Teleop | None,
    video: Path | None = None,
) -> list[dict[int, Trial]]:
    """For each actor, its trial on each layout. One that is discarded, or reset, is run again."""
    robot = runtime.robot
    if not (person or isinstance(robot, Simulated)):
        raise InputError("evaluation needs a simulated robot or a person to judge; add --teleop browser")
    if episodes < 1:
        raise InputError(f"evaluation needs at least 1 episode, not {episodes}")
    rng = np.random.default_rng(None if person else runtime.recipe.seed)
    turns = [(layout, int(side)) for layout in range(episodes) for side in rng.permutation(len(actors))]
    tried: list[tuple[tuple[int, int], int, Trial | None]] = []
    runtime.console.blind = len(actors) > 1
    numbers, clips = count(), []
    with ExitStack() as stack, progress(title, len(turns)) as show:
        recorder = None
        if person:  # So that an episode can be watched again before its verdict is final.
            runtime.console.store = Path(stack.enter_context(TemporaryDirectory()), "episodes.sqlite")
            recorder = stack.enter_context(closing(Recorder(runtime.console.store)))
        session = Session(runtime, "Evaluation", person, recorder)

        def counted() -> dict[tuple[int, int], Trial]:
            labelled = ((turn, session.labels.outcomes[number], own) for turn, number, own in tried)
            return {
                turn: own or Trial(outcome.unassisted_success, outcome.ticks, blunder=False)
                for turn, outcome, own in labelled
                if not outcome.discarded and (own or outcome.verdict is not None)
            }

        def untried(turn: tuple[int, int]) -> bool:
            """A discard that is taken back makes its repeat needless."""
            return unfinished() and turn not in counted()

        unfinished = runtime.console.short_of(len(turns), "trial", lambda: len(counted()))
        while session.more(unfinished):
            done = counted()
            layout, side = turn = next(turn for turn in turns if turn not in done)
            session.wanted = partial(untried, turn)
            episode, own = (
                Episode(next(numbers), episode_seed("evaluation", runtime.recipe.seed, layout)),
                None,
            )
            if person or not isinstance(robot, Simulated):
                outcome = session.run(actors[side], episode)
            else:
                judge = _Judge(
                    robot, filming=video is not None and layout < runtime.recipe.practice.video_episodes
                )
                outcome = session.run(actors[side], replace(episode, stop=judge))
                if outcome and not (session.panel.cut_short or outcome.fault):
                    unaided = judge.success and not outcome.human_ticks
                    own = Trial(unaided, outcome.ticks, robot.blundered(), judge.measures)
                    session.settle(outcome, judge.success)
                if judge.frames:
                    clips.append(Clip(judge.frames, judge.success, runtime.view.observe().instruction))
            if outcome and (person or own):
                tried.append((turn, outcome.episode, own))
            if done := counted():
                show(len(done), f"success {np.mean([trial.success for trial in done.values()]):.0%}")
        done = counted()
    sides = [
        {layout: t for (layout, whose), t in done.items() if whose == side} for side in range(len(actors))
    ]
    if not all(sides) or (runtime.console.stopped and not person):
        raise Stopped
    if video and clips:
        write_video(video, clips, robot.spec.rate_hz)
    return sides
