"""Where an episode should start, and when to ask the operator for help. Pure."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

import msgspec
import numpy as np

from robot_rl.actor.episode import TickInfo
from robot_rl.core.bounds import Count, Positive, Share
from robot_rl.core.types import Array, Assessment, Images, Outcome

_RUN_UP = 1.0
"""Seconds before the trouble at which a return starts."""
_THUMBNAIL = 160
"""The width in pixels that is enough to show a person the scene of a return."""
_GAIN = 0.03
"""Progress that rises by less has stalled."""
_WINDOW, _ENOUGH, _STAGES = 5, 3, 5
"""The guide withdraws by one of `_STAGES` once `_ENOUGH` of the last `_WINDOW` episodes succeed."""


class HelpConfig(msgspec.Struct, frozen=True):
    """The recipe's `[help]` section: how demonstrations, restarts and a guide support online RL."""

    replay: bool = True
    returns: Share = 0.0
    guide: Literal["operator", "vla"] = "operator"
    guide_ticks: Count = 0
    stall_seconds: Positive = 2.0
    disagreement: Positive = 3.0


@dataclass(frozen=True)
class Start:
    """How an episode begins: its layout, any commands to replay, and how long a guide drives."""

    seed: int
    roll_in: Sequence[Array] = ()
    picture: Images | None = None
    """The scene that `roll_in` leads to, for an operator to bring back where commands cannot."""
    guided: int = 0
    """JSRL's h: the ticks for which the guide drives."""


@dataclass
class Trace:
    """The commands and frames of an episode, kept so that a later one can return to a point in it."""

    commands: list[Array | None] = field(default_factory=list)
    pictures: dict[int, Images] = field(default_factory=dict)
    first_help: int | None = None


def trouble(assessments: Sequence[Assessment]) -> int:
    """The tick from which an attempt got no further, by its progress and its value together."""
    marks = np.array([(each.progress, each.value) for each in assessments]).mean(axis=1)
    return assessments[int(np.argmax(marks >= marks.max() - _GAIN))].index


class StartStateCurriculum:
    """Restarts episodes just before a failure, withdraws JSRL's guide, and calls for help."""

    def __init__(self, config: HelpConfig, rate_hz: float) -> None:
        self._config, self._run_up = config, max(1, round(_RUN_UP * rate_hz))
        self._patience = max(1, round(config.stall_seconds * rate_hz))
        self._return: Start | None = None
        self._guided = config.guide_ticks
        self._recent: deque[bool] = deque(maxlen=_WINDOW)
        self._usual: deque[float] = deque(maxlen=10)
        """The critics' median disagreement in recent episodes."""
        self._trace = Trace()

    def plan(self, seed: int) -> Start:
        start, self._return, self._trace = self._return, None, Trace()
        if start and np.random.default_rng([seed, 4]).random() < self._config.returns:
            return start
        return Start(seed, guided=self._guided)

    def note(self, info: TickInfo) -> None:
        if info.index is None or not self._config.returns:
            return
        trace = self._trace
        trace.commands.append(info.command)
        if info.index % max(1, self._run_up // 2) == 0:
            trace.pictures[info.index] = {
                name: _thumbnail(image) for name, image in info.observation.images.items()
            }
        if info.control == "human" and trace.first_help is None:
            trace.first_help = info.index

    def review(self, start: Start, outcome: Outcome, assessments: Sequence[Assessment]) -> None:
        if outcome.discarded or outcome.verdict is None:
            return
        if assessments:
            self._usual.append(float(np.median([each.disagreement for each in assessments])))
        if start.guided:
            self._withdraw(start, outcome)
        elif not (start.picture or outcome.unassisted_success) and self._trace.pictures:
            self._return = self._way_back(start.seed, assessments)

    def alarm(self, assessments: Sequence[Assessment]) -> str:
        """Why the operator should step in now, if so. The assessments are of the policy's present stretch."""
        recent, earlier = assessments[-self._patience :], assessments[: -self._patience]
        if earlier and max(each.progress for each in recent) < earlier[-1].progress + _GAIN:
            return "Progress has stalled"
        usual = median(self._usual) if self._usual else np.inf
        if (
            len(recent) >= 3
            and min(each.disagreement for each in recent[-3:]) > self._config.disagreement * usual
        ):
            return "The critics disagree"
        return ""

    def _withdraw(self, start: Start, outcome: Outcome) -> None:
        allowed = start.guided if self._config.guide == "operator" else 0
        self._recent.append(bool(outcome.verdict) and outcome.human_ticks <= allowed)
        if sum(self._recent) >= _ENOUGH:
            self._guided = max(0, self._guided - -(-self._config.guide_ticks // _STAGES))
            self._recent.clear()

    def _way_back(self, seed: int, assessments: Sequence[Assessment]) -> Start | None:
        trace = self._trace
        alone = [each for each in assessments if trace.first_help is None or each.index < trace.first_help]
        ticks = [tick for tick in trace.pictures if alone and 0 < tick <= trouble(alone) - self._run_up]
        commands = [command for command in trace.commands[: max(ticks, default=0)] if command is not None]
        return Start(seed, commands, trace.pictures[max(ticks)]) if ticks else None


def _thumbnail(image: Array) -> Array:
    step = max(1, image.shape[1] // _THUMBNAIL)
    return image[::step, ::step].copy()
