"""A run as one HTML file that loads nothing from anywhere."""

import base64
import io
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import jinja2
import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robot_rl.core.errors import InputError
from robot_rl.core.records import TESTS, done_quality, tested
from robot_rl.core.types import Outcome
from robot_rl.data.files import write_atomically
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.reporting.terminal import RECENT
from robot_rl.reporting.wording import count_of

_CURVES = 8
"""Progress curves drawn of each kind."""


def write_report(run: RunFolder) -> Path:
    """Works on a run that is finished, cut short or still going."""
    if not run.store.is_file():
        raise InputError(f"{run.root} is not a run: it has no {run.store.name}")
    with closing(EpisodeStore(run.store)) as store:
        outcomes = [outcome for outcome in store.outcomes() if not outcome.discarded]
        practice = [outcome for outcome in outcomes if not outcome.demonstration]
        charts = {"learning": _learning_chart(practice), "progress": _progress_chart(store, outcomes)}
    kept_start = run.summary.exists() and msgspec.json.decode(run.summary.read_bytes()).get("kept_start")
    stages = {
        when: {
            "evaluation": msgspec.json.decode(run.evaluation(when).read_bytes()),
            "video": _base64(run.video(when).read_bytes()) if run.video(when).exists() else None,
        }
        for when in ("before", "after")
        if run.evaluation(when).exists()
    }
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template("report.html.jinja").render(
        name=run.root.resolve().name,
        count_of=count_of,
        stages=stages,
        charts=charts,
        recent=RECENT,
        window=TESTS,
        tests={"start": tested(practice, "start"), "latest": tested(practice, "latest")},
        done=done_quality(practice),
        kept_start=kept_start,
        episodes=len(practice),
        demonstrations=len(outcomes) - len(practice),
        false_dones=sum(outcome.false_done for outcome in practice),
        recipe=run.recipe.read_text("utf-8-sig"),
    )
    write_atomically(run.report, page.encode())
    return run.report


def _learning_chart(practice: Sequence[Outcome]) -> str:
    figure, axes = _figure("practice episode", "share of episodes")
    for label, colour, flags in (
        ("unassisted success", "#1a7f37", [outcome.unassisted_success for outcome in practice]),
        ("success, with help if needed", "#0969da", [bool(outcome.verdict) for outcome in practice]),
        ("operator took over", "#bc4c00", [outcome.human_ticks > 0 for outcome in practice]),
    ):
        counts = range(1, len(flags) + 1)
        axes.plot(
            counts, [np.mean(flags[max(0, end - RECENT) : end]) for end in counts], label=label, color=colour
        )
    if ends := [end for end, outcome in enumerate(practice, 1) if outcome.test == "latest"]:
        rates = [np.mean(tested(practice[:end], "latest") or [False]) for end in ends]
        axes.plot(ends, rates, "o-", label="alone, in tests", color="#1f2328")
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
    axes.grid(alpha=0.2)
    return figure, axes


def _svg(figure: Figure) -> str:
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return _base64(buffer.getvalue())


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
