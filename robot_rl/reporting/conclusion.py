"""A run in a few sentences: whether the policy improved, how sure that is, and how much help it took.

The report opens with them, the terminal prints them and the console shows them.
"""

import shlex
import tomllib
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from scipy.stats import binomtest, fisher_exact

from robot_rl.core.errors import InputError
from robot_rl.core.records import comparable_tests, worse_than_start
from robot_rl.core.types import Outcome
from robot_rl.data.adaptation import read_adaptation
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.reporting.figures import RECENT, attempts, figures, practice
from robot_rl.reporting.wording import count_of

_SIGNIFICANT = 0.05
_FEWEST = 3
"""Episodes on each side of a comparison."""


@dataclass(frozen=True)
class _Evidence:
    before: Sequence[bool]
    after: Sequence[bool]
    sentence: str
    """With a place for each of the two."""


def conclusion(run: RunFolder) -> list[str]:
    """The first sentence is the answer. Works on a run that is finished, cut short or still going."""
    if run.adaptation.exists():
        return read_adaptation(run).sentences()
    with closing(EpisodeStore(run.store)) as store:
        outcomes = store.outcomes()
    summary = _summary(run)
    evidence = _evaluated(evaluations(run)) or _tested(outcomes) or _practised(outcomes)
    sentences = _answer(evidence) if evidence else _no_answer(outcomes)
    if summary["kept_start"] if "kept_start" in summary else worse_than_start(outcomes):
        sentences.append("The practised policy did worse, so the run's bundle holds the starting policy.")
    return [*sentences, _help(run, outcomes), *_lately(outcomes, _operator(run))]


def evaluations(run: RunFolder) -> dict[str, dict[str, Any]]:
    """The simulator's, by `before` and `after`. One from an earlier sitting is not of the present policy."""
    current = ["before", *["after"] * (_summary(run).get("success_after") is not None)]
    paths = {when: run.evaluation(when) for when in current}
    return {when: msgspec.json.decode(path.read_bytes()) for when, path in paths.items() if path.exists()}


def _summary(run: RunFolder) -> dict[str, Any]:
    return msgspec.json.decode(run.summary.read_bytes(), type=dict) if run.summary.exists() else {}


def _evaluated(scores: dict[str, dict[str, Any]]) -> _Evidence | None:
    if len(scores) < 2:
        return None
    before, after = (
        [trial < round(score["success"] * score["episodes"]) for trial in range(score["episodes"])]
        for score in scores.values()
    )
    sentence = "Unassisted, it succeeded on {} unseen layouts before practice and on {} after, "
    return _Evidence(before, after, sentence + "as the simulator judges.")


def _tested(outcomes: Sequence[Outcome]) -> _Evidence | None:
    if not (tests := comparable_tests(outcomes)):
        return None
    sentence = "Unassisted and with no noise, the starting policy passed {} tests, and the latest {}."
    return _Evidence(*tests, sentence)


def _practised(outcomes: Sequence[Outcome]) -> _Evidence | None:
    tried = attempts(outcomes)
    if (count := min(RECENT, len(tried) // 2)) < _FEWEST:
        return None
    first, last = tried[:count], tried[-count:]
    sentence = (
        "Unassisted, it succeeded in {} episodes at the start of practice and in {} at the end. "
        "These had exploration noise, and any with help counts as a failure."
    )
    if by_model := sum(o.judge == "model" for o in (*first, *last)):
        sentence += f" Only the learned done has judged {by_model} of them, and it can be wrong."
    return _Evidence([o.unassisted_success for o in first], [o.unassisted_success for o in last], sentence)


def _answer(evidence: _Evidence) -> list[str]:
    table = [(sum(side), len(side) - sum(side)) for side in (evidence.before, evidence.after)]
    before, after = (won / (won + lost) for won, lost in table)
    chance = float(fisher_exact(table).pvalue)
    if chance < _SIGNIFICANT:
        answer = "The policy improved." if after > before else "The policy got worse."
        sure = "That is very unlikely to be chance" if chance < 0.01 else "That is unlikely to be chance"
    elif after == before:
        answer, sure = "The policy did no better and no worse.", "A small change could still be hidden"
    else:
        answer = f"The policy may have {'improved' if after > before else 'got worse'}, but that is not sure."
        sure = "With so few episodes, the difference could be chance"
    low, high = binomtest(sum(evidence.after), len(evidence.after)).proportion_ci(method="wilson")
    p = "p < 0.001" if chance < 0.001 else f"p = {chance:.2g}"
    return [
        answer,
        evidence.sentence.format(
            *(f"{won} of {won + lost} ({won / (won + lost):.0%})" for won, lost in table)
        ),
        f"{sure} ({p}, Fisher's exact test). "
        f"The later rate has a 95% interval of {round(low, 3):.0%} to {round(high, 3):.0%}.",
    ]


def _no_answer(outcomes: Sequence[Outcome]) -> list[str]:
    judged = count_of(len(attempts(outcomes)), "practice episode")
    return [
        "It is too early to say whether the policy improved.",
        f"There are verdicts on {judged}, apart from tests, and a comparison needs {2 * _FEWEST}.",
    ]


def _help(run: RunFolder, outcomes: Sequence[Outcome]) -> str:
    kept, episodes = [o for o in outcomes if not o.discarded], practice(outcomes)
    shown = count_of(sum(o.demonstration and o.counts for o in kept), "demonstration")
    taken = sum(o.human_ticks > 0 for o in episodes)
    sentence = f"It took {shown}, and takeovers in {taken} of {count_of(len(episodes), 'practice episode')}."
    with suppress(InputError):  # Only the bundle knows the rate, and a damaged one must not cost the report.
        minute = 60 * Bundle.load(run.bundle).spec.rate_hz
        driven, whole = sum(o.human_ticks for o in kept) / minute, sum(o.ticks for o in kept) / minute
        sentence += f" {_operator(run)} drove for {driven:.1f} of the robot's {whole:.1f} minutes."
    by_model, calls = sum(o.judge == "model" for o in episodes), sum(bool(o.call) for o in outcomes)
    if by_model or calls:
        sentence += (
            f" The learned done alone judged {count_of(by_model, 'episode')}, "
            f"and the robot called for a person {count_of(calls, 'time')}."
        )
    if outcomes and outcomes[-1].call:
        sentence += f" The last call came after the last episode: {outcomes[-1].call}."
    if by_model:
        sentence += (
            f" To check those that it was least sure of, run: robot-rl review {shlex.quote(str(run.root))}"
        )
    return sentence


def _operator(run: RunFolder) -> str:
    """The simulators' own operators are scripts, and their help is no person's."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if tomllib.loads(run.recipe.read_text("utf-8-sig"))["teleop"]["class"].startswith("robot_rl.sim."):
            return "The scripted operator"
    return "The operator"


def _lately(outcomes: Sequence[Outcome], operator: str) -> list[str]:
    now, sentences = figures(outcomes), []
    if now.episodes:
        sentences.append(
            f"In the last {count_of(now.episodes, 'practice episode')}: unassisted success {now.unassisted}, "
            f"assisted success {now.assisted}, takeovers {now.takeovers}."
        )
    if now.tests:
        sentences.append(f"It passed {sum(now.tests)} of its last {count_of(len(now.tests), 'test')}.")
    if any(o.terminated for o in practice(outcomes)):
        sentences.append(f"{operator} found {count_of(now.false_dones, 'false done')} in the whole run.")
    return [" ".join(sentences)] if sentences else []
