"""From trials to figures with their intervals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

from scipy.stats import binomtest, sem, t


@dataclass(frozen=True)
class Trial:
    """How one evaluation episode went: whether it succeeded, how long it took, and any blunder."""

    success: bool
    ticks: int
    blunder: bool
    measures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    """A policy's success rate and speed over its trials, with their confidence intervals."""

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
    delay_ticks: int | None
    """Of inference, as last measured."""
    ticks_to_finish: float | None
    """The mean of the successes."""
    ticks_interval: tuple[float, float] | None
    """Its 95% interval."""
    measures: dict[str, float]
    """A `Measured` robot's figures, as means over the episodes."""


@dataclass(frozen=True)
class Comparison(Evaluation):
    """Its own figures are those of the recipe's bundle."""

    against: Evaluation
    wins: int
    """Layouts on which it succeeded and the other failed."""
    losses: int
    p_value: float
    """Of so uneven a split between equal policies: McNemar's exact test."""


def evaluation(
    trials: Mapping[int, Trial], late_ticks: int, stalled_ticks: int, delay_ticks: int | None
) -> Evaluation:
    finished = [trial.ticks for trial in trials.values() if trial.success]
    low, high = binomtest(len(finished), len(trials)).proportion_ci(method="wilson")
    return Evaluation(
        episodes=len(trials),
        success=len(finished) / len(trials),
        interval=(round(float(low), 3), round(float(high), 3)),
        mean_ticks=round(fmean(trial.ticks for trial in trials.values()), 2),
        blunders=fmean(trial.blunder for trial in trials.values()),
        late_ticks=late_ticks,
        stalled_ticks=stalled_ticks,
        delay_ticks=delay_ticks,
        ticks_to_finish=round(fmean(finished), 2) if finished else None,
        ticks_interval=_interval_of_mean(finished),
        measures={
            name: round(fmean(trial.measures[name] for trial in trials.values()), 4)
            for name in next(iter(trials.values())).measures
        },
    )


def comparison(
    own: Evaluation, other: Evaluation, ours: Mapping[int, Trial], theirs: Mapping[int, Trial]
) -> Comparison:
    margins = [ours[layout].success - theirs[layout].success for layout in ours.keys() & theirs.keys()]
    wins, losses = margins.count(1), margins.count(-1)
    p_value = float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
    return Comparison(**vars(own), against=other, wins=wins, losses=losses, p_value=p_value)


def _interval_of_mean(values: list[int]) -> tuple[float, float] | None:
    if len(values) < 2:
        return None
    margin = float(t.ppf(0.975, len(values) - 1) * sem(values))
    return round(fmean(values) - margin, 2), round(fmean(values) + margin, 2)
