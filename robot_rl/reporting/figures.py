"""The figures of practice, worked out once for the console, the terminal and the report."""

from collections.abc import Iterable, Sequence

import msgspec

from robot_rl.core.records import tested
from robot_rl.core.types import Outcome

RECENT = 20
"""Episodes in a running success rate."""


class Figures(msgspec.Struct, frozen=True):
    """The three shares are already text, so that no two places round them differently."""

    episodes: int
    """The last practice episodes that have a verdict, without tests. The shares are of these."""
    by_model: int
    """How many of them only the learned done has judged."""
    unassisted: str
    assisted: str
    takeovers: str
    false_dones: int
    """In the whole run."""
    tests: list[bool]


def practice(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The episodes that `practice.episodes` counts."""
    return [o for o in outcomes if o.counts and not o.demonstration]


def attempts(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """What a success rate of practice is made of. An episode without a verdict is not a failure."""
    return [o for o in practice(outcomes) if o.verdict is not None and not (o.test or o.backward)]


def figures(outcomes: Sequence[Outcome]) -> Figures:
    recent = attempts(outcomes)[-RECENT:]

    def share(count: int) -> str:
        return f"{count / len(recent):.0%}" if recent else ""

    return Figures(
        episodes=len(recent),
        by_model=sum(o.judge == "model" for o in recent),
        unassisted=share(sum(o.unassisted_success for o in recent)),
        assisted=share(sum(bool(o.verdict) and not o.unassisted_success for o in recent)),
        takeovers=share(sum(o.human_ticks > 0 for o in recent)),
        false_dones=sum(o.false_done for o in practice(outcomes)),
        tests=tested(outcomes, "latest"),
    )
