"""When a robot that practises alone doubts its learned done, and when it calls for a person. Pure."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from robot_rl.core.bounds import Count, Positive, PositiveCount
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Assessment, Images, Outcome

_FAULTS = 3
"""Episodes in a row."""
_DOUBTS, _DOUBT_WINDOW = 3, 10
_WINDOW, _COLLAPSE = 20, 10
"""Success has collapsed when a window of episodes has so many fewer successes than the best one had."""
_SOON = 0.5
"""Of the time to the earliest firing that the operator confirmed."""
_MARGIN = 0.15
"""Of a channel's range. A final state may lie this far, and their own spread, outside the confirmed ones."""
_COVERED, _CELLS = 0.25, 16
"""A covered camera has less than this share of its least contrast so far, between so many cells a side."""


class UnattendedConfig(msgspec.Struct, frozen=True):
    """The recipe's `[unattended]` section: how the scene is put back, and when and how a person is called."""

    enabled: bool = False
    after: Count = 0
    script: list[dict[str, float | tuple[float, float]]] = []
    recording: str = ""
    backward: str = ""
    failures: PositiveCount = 8
    hours: Positive = 8.0
    command: list[str] = []


class UnattendedMonitor:
    """Follows the episodes since a person last saw to the robot. It knows only what the robot can know."""

    def __init__(self, config: UnattendedConfig) -> None:
        self._config, self._failures, self._best = config, 0, 0
        self._faults: Counter[bool] = Counter()
        """In a row, of the resets and of the other episodes."""
        self._doubts: deque[str] = deque(maxlen=_DOUBT_WINDOW)
        self._recent: deque[bool] = deque(maxlen=_WINDOW)

    def review(self, outcome: Outcome, fault: str = "", doubt: str = "") -> str:
        """Why a person is needed after this episode, if so."""
        self._faults[outcome.reset] = self._faults[outcome.reset] + 1 if fault else 0
        if self._faults[outcome.reset] >= _FAULTS:
            return f"{_FAULTS} {'resets' if outcome.reset else 'episodes'} in a row ended in a fault: {fault}"
        if outcome.reset or outcome.verdict is None:
            return ""
        self._doubts.append(doubt)
        if (doubts := sum(map(bool, self._doubts))) >= _DOUBTS:
            return (
                f"the learned done looks wrong in {doubts} of the last {len(self._doubts)} episodes: {doubt}"
            )
        success = outcome.verdict and not doubt
        self._failures = 0 if success else self._failures + 1
        if self._failures >= self._config.failures:
            return (
                f"it is stuck: {self._failures} episodes in a row have failed"
                f"{' to undo the task' * outcome.backward}, so something may be out of reach or out of sight"
            )
        if not outcome.backward:
            self._recent.append(success)
        self._best = max(self._best, now := sum(self._recent))
        if self._best - now >= _COLLAPSE:
            return f"success has collapsed from {self._best} to {now} of {_WINDOW} episodes"
        return ""


def doubt_about(
    outcome: Outcome,
    assessments: Sequence[Assessment],
    past: Iterable[Outcome],
    spec: RobotSpec,
    threshold: float,
) -> str:
    """How what the learned done said in this episode is unlike the successes that the operator confirmed."""
    confirmed = [o for o in past if o.operator_verdict and not o.discarded and o.backward == outcome.backward]
    if not outcome.backward:  # A failed attempt to undo the task may leave little to undo.
        earliest = min((o.done_at for o in confirmed if o.done_right and o.done_at), default=0)
        # The ticks in which the robot waits for its first chunk are not assessed.
        if assessments and assessments[0].index <= _SOON * earliest and assessments[0].done >= threshold:
            return "it took the start for done, so it is wrong or the scene was not put back"
        if outcome.terminated and outcome.ticks < _SOON * earliest:
            seconds = (ticks / spec.rate_hz for ticks in (outcome.ticks, earliest))
            return "it fired after {:.1f} s, and no confirmed success took less than {:.1f} s".format(
                *seconds
            )
    ends = np.array([o.final_state for o in confirmed if o.final_state])
    if not (outcome.terminated and outcome.final_state and len(ends)):
        return ""
    for channel, value, seen in zip(spec.state, outcome.final_state, ends.T, strict=True):
        margin = np.ptp(seen) + _MARGIN * (channel.high - channel.low)
        if value < seen.min() - margin or value > seen.max() + margin:
            return (
                f"it fired with {channel.name} at {value:.3g} {channel.unit}, and the confirmed successes "
                f"ended between {seen.min():.3g} and {seen.max():.3g}"
            )
    return ""


class CoverCheck:
    """Finds a camera that shows next to nothing, by the first frames of episodes."""

    def __init__(self) -> None:
        self._least: dict[str, float] = {}

    def note(self, images: Images) -> None:
        """Frames that a person has vouched for."""
        for name, image in images.items():
            self._least[name] = min(self._least.get(name, np.inf), _contrast(image))

    def covered(self, images: Images) -> str:
        """Names the camera, if there is one. With nothing to go by yet, these frames are taken as sound."""
        if not self._least:
            self.note(images)
        dark = (name for name, image in images.items() if _contrast(image) < _COVERED * self._least[name])
        return next((f"the camera {name!r} is covered, or the light is off" for name in dark), "")


def _contrast(image: Array) -> float:
    """The deviation of brightness between cells, over each of which a sensor's noise averages out."""
    rows, columns = (max(1, side // _CELLS) for side in image.shape[:2])
    step = max(1, min(rows, columns) // 4)
    image, rows, columns = image[::step, ::step], rows // step, columns // step
    high, wide = image.shape[0] // rows, image.shape[1] // columns
    cells = image[: high * rows, : wide * columns].reshape(high, rows, wide, columns, -1)
    return float(cells.mean(axis=(1, 3, 4)).std())
