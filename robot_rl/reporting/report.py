"""A run as one HTML file that loads nothing from anywhere."""

import io
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robot_rl.core.records import TESTS, done_quality, judged_practice, tested
from robot_rl.core.types import Outcome
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.reporting.adaptation import write_adaptation_report
from robot_rl.reporting.conclusion import conclusion, evaluations
from robot_rl.reporting.figures import RECENT, attempts, practice
from robot_rl.reporting.page import embedded, write_page
from robot_rl.reporting.wording import count_of

_CURVES = 8
"""Progress curves drawn of each kind."""


def write_report(run: RunFolder) -> Path:
    """Works on a run that is finished, cut short or still going."""
    run.require_store()
    if run.adaptation.exists():
        return write_adaptation_report(run)
    with closing(EpisodeStore(run.store)) as store:
        outcomes = [outcome for outcome in store.outcomes() if outcome.counts]
        charts = {
            "learning": _learning_chart(practice(outcomes)),
            "progress": _progress_chart(store, [outcome for outcome in outcomes if not outcome.backward]),
        }
    return write_page(
        run,
        "report.html.jinja",
        evaluations(run),
        count_of=count_of,
        charts=charts,
        recent=RECENT,
        window=TESTS,
        conclusion=conclusion(run),
        done=done_quality(outcomes),
    )


def _learning_chart(episodes: Sequence[Outcome]) -> str:
    figure, axes = _figure("practice episode", "share of episodes")
    numbers = {id(outcome): number for number, outcome in enumerate(episodes, 1)}
    tried = attempts(episodes)
    for label, colour, flags in (
        ("success, with help if needed", "#0969da", [bool(outcome.verdict) for outcome in tried]),
        ("takeovers", "#bc4c00", [outcome.human_ticks > 0 for outcome in tried]),
        ("unassisted success", "#1a7f37", [outcome.unassisted_success for outcome in tried]),
    ):
        shares = [np.mean(flags[max(0, end - RECENT) : end]) for end in range(1, len(flags) + 1)]
        axes.plot([numbers[id(outcome)] for outcome in tried], shares, label=label, color=colour)
    if tests := [outcome for outcome in judged_practice(episodes) if outcome.test == "latest"]:
        rates = [np.mean(tested(tests[:end], "latest")) for end in range(1, len(tests) + 1)]
        axes.plot([numbers[id(test)] for test in tests], rates, "o-", label="tests", color="#1f2328")
    return _svg(figure)


def _progress_chart(store: EpisodeStore, outcomes: Sequence[Outcome]) -> str:
    figure, axes = _figure("tick", "progress")
    for label, colour, chosen in (
        ("demonstrations", "#8c959f", [o for o in outcomes if o.demonstration and o.verdict]),
        ("latest failures", "#b42318", [o for o in outcomes if o.verdict is False]),
        ("latest successes", "#1a7f37", [o for o in outcomes if not o.demonstration and o.verdict]),
    ):
        axes.plot([], color=colour, label=label)
        for outcome in chosen[-_CURVES:]:
            axes.plot(store.progress(outcome.actor, outcome.episode), color=colour, alpha=0.6, linewidth=1)
    return _svg(figure)


def _figure(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y, ylim=(-0.03, 1.03))
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.grid(alpha=0.2)
    return figure, axes


def _svg(figure: Figure) -> str:
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return embedded(buffer.getvalue())
