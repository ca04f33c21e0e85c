"""What a run of adaptation has found and decided, as its adaptation.json stores it. See docs/walking.md."""

from dataclasses import dataclass

import msgspec

from robot_rl.core.errors import InputError
from robot_rl.data.run import RunFolder


@dataclass(frozen=True)
class Estimate:
    """A fitted number and its 95% interval, which holds only as far as the robot is like the model."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Fit:
    """What identification found, and how closely the simulator then follows the record."""

    estimates: dict[str, Estimate]
    mismatch_before: float
    """Of a nominal robot: the mean difference from the record, in units of each kind of reading's spread."""
    mismatch_after: float


@dataclass(frozen=True)
class TrialResult:
    """How a new policy did on the robot. Errors are as sensed, in m/s, and None if none were compared."""

    kept: bool
    reason: str
    old_error: float | None = None
    new_error: float | None = None

    @property
    def sentence(self) -> str:
        return f"The new policy is {'kept' if self.kept else 'refused'}: {self.reason}"


@dataclass(frozen=True)
class Round:
    """One fit, and the trial of the policy that was retrained on it."""

    fit: Fit
    findings: list[str]
    next_episode: int
    """Where the trial's episodes begin or, once it is over, the next round's."""
    trial: TrialResult | None = None

    @property
    def kept(self) -> bool:
        return bool(self.trial and self.trial.kept)


@dataclass(frozen=True)
class Adaptation:
    """Every round that has got as far as a new policy."""

    rounds: list[Round]

    def sentences(self) -> list[str]:
        """Of the last round."""
        if not self.rounds:
            return []
        last = self.rounds[-1]
        trial = last.trial.sentence if last.trial else "The new policy has yet to be tried"
        return [f"Found: {'; '.join(last.findings)}", trial]


def read_adaptation(run: RunFolder) -> Adaptation:
    """It has no rounds if the run is of another kind."""
    if not run.adaptation.exists():
        return Adaptation([])
    try:
        return msgspec.json.decode(run.adaptation.read_bytes(), type=Adaptation)
    except msgspec.DecodeError as error:
        raise InputError(f"cannot read {run.adaptation}: {error}") from error


def is_practice(run: RunFolder) -> bool:
    """Whether the run began as residual RL, and so goes on as that."""
    return run.store.exists() and not run.adaptation.exists()
