"""One actor's outcomes as the operator has corrected them, and those that most need a look."""

import math
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome

Label = Literal["success", "failure", "discard"]
OFFERED = 10
"""Episodes that the console offers for review at a time."""


class EpisodeLabels:
    """Lets the operator mark past episodes as successes, failures or discarded, and undo that."""

    def __init__(self, outcomes: Iterable[Outcome] = ()) -> None:
        self.outcomes = {outcome.episode: outcome for outcome in outcomes}
        self._undo: list[Outcome] = []

    def add(self, outcome: Outcome, by_hand: bool) -> None:
        self.outcomes[outcome.episode] = outcome
        if by_hand:
            self._undo.append(replace(outcome, verdict=None, discarded=False))

    def rule(self, episode: int | None, label: Label) -> Outcome:
        """Label the `episode`, or else the last one. Returns its new outcome."""
        if episode is None:
            episode = max((number for number, o in self.outcomes.items() if not o.reset), default=None)
        if episode not in self.outcomes:
            raise InputError("There is no such episode to judge")
        old = self.outcomes[episode]
        self.outcomes[episode] = labelled(old, label)
        self._undo.append(old)
        return self.outcomes[episode]

    def undo(self) -> Outcome:
        if not self._undo:
            raise InputError("There is no verdict to undo")
        old = self._undo.pop()
        self.outcomes[old.episode] = old
        return old


def labelled(outcome: Outcome, label: Label) -> Outcome:
    """With the operator's word in place of any other."""
    if outcome.reset:
        raise InputError("A reset takes no verdict")
    if label == "discard":
        return replace(outcome, judge="operator", discarded=True)
    return replace(outcome, verdict=label == "success", judge="operator", discarded=False)


def least_sure(outcomes: Iterable[Outcome], threshold: float) -> list[Outcome]:
    """The episodes that only the learned done has judged, from the closest call to the clearest.

    A verdict's margin is how far the model's log-odds lay from the `threshold`'s, on that verdict's side.
    """

    def margin(outcome: Outcome) -> float:
        if outcome.discarded or outcome.done_probability is None:
            return -math.inf  # Its done was doubted, or the model never saw it through.
        above = _log_odds(outcome.done_probability) - _log_odds(threshold)
        return above if outcome.verdict else -above

    unchecked = (
        o for o in outcomes if o.judge == "model" and not o.reset and (o.terminated or o.verdict is not None)
    )
    return sorted(unchecked, key=margin)


def _log_odds(probability: float) -> float:
    return math.log((probability + 1e-9) / (1 - probability + 1e-9))
