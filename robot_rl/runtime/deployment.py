"""A finished policy at work on the recipe's robot, an episode at a time. See docs/deploy.md."""

import logging
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.console.state import Command
from robot_rl.core.errors import InputError, Stopped
from robot_rl.core.protocols import Simulated
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Images, Observation, Outcome, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.data.recorder import Recorder
from robot_rl.policies.fast_path.controller import ResidualController, load_controller
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.learned_done import LearnedDone, has_done
from robot_rl.runtime.robot import RobotRuntime
from robot_rl.runtime.session import Session

_log = logging.getLogger(__name__)

type Ending = Literal["done", "time_limit", "operator", "robot", "fault"]


@dataclass(frozen=True)
class EpisodeResult:
    """How one episode of a deployment ended."""

    episode: int
    instruction: str
    done: bool
    """The learned done ended it."""
    ending: Ending
    cause: str
    """Why the `robot` ended it, such as `reflex`, or what the `fault` was."""
    ticks: int
    takeover_ticks: int
    succeeded: bool | None
    """What the simulator says, which only scores. None on a real robot."""


def load_deployed(recipe: Recipe) -> tuple[Recipe, ResidualController, Bundle, LearnedDone | None]:
    """The recipe with the time limit that its bundle has practised under, and what that bundle holds."""
    bundle = recipe.load_bundle()
    if limit := Defaults.of(bundle).max_ticks:
        recipe = recipe.filled({"actor.max_ticks": limit})
    controller = load_controller(bundle, recipe.residual)
    if has_done(recipe, bundle):
        return recipe, controller, bundle, LearnedDone(recipe, bundle, controller.encoder.size)
    _log.warning(
        "%s has no done model, so an episode runs until its time limit of %d ticks",
        *(recipe.base_policy, recipe.actor.max_ticks),
    )
    return recipe, controller, bundle, None


class _JudgingSink:
    """The `Sink` that stands where the learner would: it computes done, and passes all on to a recorder."""

    def __init__(self, learned: LearnedDone | None, recorder: Recorder | None) -> None:
        self._learned, self._recorder = learned, recorder
        self.last: Tick | None = None

    def send(self, tick: Tick, images: Images) -> None:
        self.last = tick
        if self._learned:
            if not tick.index:
                self._learned.reset()
            seen = Observation(images, np.array(tick.state), tick.instruction, tick.captured_at)
            self._learned.see(seen, np.array(tick.features, np.float32), held=tick.control == "hold")
        if self._recorder:
            self._recorder.send(tick, images)

    def done(self, episode: int) -> bool:
        if self._recorder:
            self._recorder.done(episode)  # It raises a write that has failed.
        return bool(self._learned and self._learned.done and self.last and self.last.episode == episode)

    def finish(self, outcome: Outcome) -> None:
        if self._recorder:
            self._recorder.finish(self.judged(outcome))

    def amend(self, outcome: Outcome) -> None:
        if self._recorder:
            self._recorder.amend(outcome)

    def judged(self, outcome: Outcome) -> Outcome:
        """With the model's verdict, unless a person has given one or has cut the episode short."""
        if not self._learned or outcome.verdict is not None or outcome.operator_ended or outcome.discarded:
            return outcome
        done_at = outcome.ticks - 1 if outcome.terminated else None
        outcome = replace(outcome, done_at=done_at, done_probability=self._learned.probability)
        return replace(outcome, verdict=outcome.terminated, judge="model")


class Deployment:
    """Drives the robot with frozen weights and no exploration. Only `reset` and `run` move it."""

    def __init__(
        self,
        runtime: RobotRuntime,
        actor: Actor,
        learned: LearnedDone | None,
        recorder: Recorder | None,
        first: int,
    ) -> None:
        """Episodes are numbered from `first`."""
        self.runtime, self._actor, self._recorder, self._number = runtime, actor, recorder, first
        self._sink, self.has_done = _JudgingSink(learned, recorder), learned is not None
        self._session = Session(runtime, "Deployment", None, self._sink)
        self._unready = "the robot has not been reset yet"

    def reset(self) -> None:
        """Move the robot to its starting pose. A simulator also lays out the next scene."""
        self._require_running()
        self._show(phase="loading")
        self._unready = "the robot's last reset was interrupted"
        self._actor.reset(self._seed(), self._session.stopped)
        self._unready = ""
        self._show(episode=self._number, tick=0)

    def run(self, instruction: str = "") -> EpisodeResult:
        """One episode, from where the robot stands. It ends with the robot held.

        An `instruction` holds until another is given. Before the first, the robot's own does.
        """
        self.require_ready(instruction)
        if instruction:
            self.runtime.console.submit(Command("instruction", text=instruction))
        self._require_running()
        if self._recorder and (trouble := self._recorder.blocked_reason()):
            raise OSError(f"{trouble}; the last episode is not saved")
        episode = Episode(self._number, self._seed(), reset=False)
        self._number, self._unready = self._number + 1, "the robot's last episode was interrupted"
        if not (outcome := self._session.run(self._actor, episode)):
            raise Stopped
        self._session.labels.add(self._sink.judged(outcome), by_hand=False)
        self.runtime.console.outcomes = tuple(self._session.labels.outcomes.values())
        last, robot = self._sink.last, self.runtime.robot
        assert last
        ending, cause = _ending(outcome, last)
        ended = self._session.supervisor.robot_ended
        self._unready = f"the robot ended the last episode ({last.violations[-1]})" if ended else ""
        succeeded = robot.succeeded() if isinstance(robot, Simulated) else None
        return EpisodeResult(
            *(outcome.episode, last.instruction, ending == "done", ending, cause),
            *(outcome.ticks, outcome.human_ticks, succeeded),
        )

    def require_ready(self, instruction: str = "") -> None:
        """Raises if `run` would refuse."""
        if self._unready:
            raise InputError(f"{self._unready}; reset it first")
        self.require_instruction(instruction)

    def require_instruction(self, instruction: str) -> None:
        """Raises if it is too long, or if the encoder can make nothing of it."""
        if instruction and self._actor.policy_stack:
            try:
                msgspec.convert({"verb": "instruction", "text": instruction}, Command)
            except msgspec.ValidationError as error:
                raise InputError(f"the instruction is refused: {error}") from error
            blank = {
                c.name: np.zeros((c.height, c.width, 3), np.uint8) for c in self.runtime.view.spec.cameras
            }
            self._actor.policy_stack.controller.encoder.encode(blank, instruction)

    def idle(self, prompt: str = "") -> None:
        """Between episodes, keep the console live. Raises `Stopped` once Stop has been pressed."""
        self._require_running()
        seen = self.runtime.view.observe()
        self.runtime.console.images = seen.images
        self._show(phase="waiting", control="hold", prompt=prompt, instruction=seen.instruction)

    def close(self) -> None:
        """Store the verdicts that the console has had since the last episode."""
        self._session.more(lambda: True)

    def _require_running(self) -> None:
        if not self._session.more(lambda: True):
            raise Stopped

    def _seed(self) -> int:
        return episode_seed("deployment", self.runtime.recipe.seed, self._number)

    def _show(self, **changes: object) -> None:
        self.runtime.console.status = replace(self.runtime.console.status, **changes)


def _ending(outcome: Outcome, last: Tick) -> tuple[Ending, str]:
    if last.crashed:
        return "robot", last.violations[-1]
    if outcome.fault:
        return "fault", outcome.fault
    return ("done" if outcome.terminated else "operator" if outcome.operator_ended else "time_limit"), ""
