"""One actor's outcomes as the operator has corrected them, and the rates that the console shows."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome
from robot_rl.reporting.terminal import RECENT

Label = Literal["success", "failure", "discard"]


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
        episode = max(self.outcomes, default=None) if episode is None else episode
        if episode not in self.outcomes:
            raise InputError("There is no such episode to judge")
        old = self.outcomes[episode]
        self._undo.append(old)
        verdict = old.verdict if label == "discard" else label == "success"
        self.outcomes[episode] = replace(old, verdict=verdict, discarded=label == "discard")
        return self.outcomes[episode]

    def undo(self) -> Outcome:
        if not self._undo:
            raise InputError("There is no verdict to undo")
        old = self._undo.pop()
        self.outcomes[old.episode] = old
        return old


def rates(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Over the last practice episodes that have a verdict."""
    recent = [o for o in outcomes if not (o.demonstration or o.discarded or o.verdict is None)][-RECENT:]
    counts = {
        "unassisted": sum(o.unassisted_success for o in recent),
        "assisted": sum(bool(o.verdict) and not o.unassisted_success for o in recent),
        "takeovers": sum(o.human_ticks > 0 for o in recent),
    }
    return {"episodes": len(recent)} | {name: count / max(1, len(recent)) for name, count in counts.items()}
