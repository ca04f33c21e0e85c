import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from robot_rl.core.types import Outcome
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.reporting.conclusion import conclusion
from robot_rl.reporting.figures import figures
from robot_rl.reporting.terminal import practice_status


def episodes(verdicts, **fields):
    return [
        Outcome("robot", 0, False, 9, 0, False, {"+": True, "-": False}.get(v), **fields) for v in verdicts
    ]


def concluded(tmp_path, outcomes, **files):
    with closing(EpisodeStore(tmp_path / "episodes.sqlite")) as store:
        for number, outcome in enumerate(outcomes):
            store.add_outcome(replace(outcome, episode=number))
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return conclusion(RunFolder(tmp_path))


@pytest.mark.parametrize(
    ("start", "latest", "answer", "p"),
    [
        (
            "-----",
            "+++++",
            "The policy improved.",
            "p = 0.0079",
        ),  # 2 of the 252 ways to place five successes.
        ("+++++", "-----", "The policy got worse.", "p = 0.0079"),
        ("+----", "++++-", "The policy may have improved, but that is not sure.", "p = 0.21"),
        ("++---", "---++", "The policy did no better and no worse.", "p = 1"),
    ],
)
def test_the_tests_decide_and_a_small_gain_is_not_called_sure(tmp_path, start, latest, answer, p):
    outcomes = episodes(start, test="start") + episodes("-" * 20 + "+" * 20) + episodes(latest, test="latest")
    said = concluded(tmp_path, outcomes)
    assert said[0] == answer and f"({p}," in said[2]
    assert any("holds the starting policy" in line for line in said) == ("got worse" in answer)


def test_tests_from_before_unattended_practice_do_not_speak_for_it_and_the_model_is_named(tmp_path):
    attended = episodes("-----", test="start") + episodes("-----", test="latest") + episodes("-" * 10)
    alone = episodes("+" * 9, judge="model") + episodes("+", judge="model", call="stuck")
    said = concluded(tmp_path, attended + episodes("---", judge="model", backward=True) + alone)
    assert said[0] == "The policy improved."
    assert "Only the learned done has judged 10 of them" in said[1]
    assert "called for a person 1 time" in said[3] and "robot-rl review" in said[3]
    assert "after the last episode: stuck." in said[3]


@pytest.mark.parametrize("after", [0.76, None])
def test_the_simulators_score_counts_only_if_the_last_sitting_made_it(tmp_path, after):
    scores = {when: {"episodes": 50, "success": rate} for when, rate in (("before", 0.02), ("after", 0.76))}
    said = concluded(tmp_path, episodes("+-"), summary={"success_after": after}, **scores)
    assert said[0] == (
        "The policy improved." if after else "It is too early to say whether the policy improved."
    )
    assert ("1 of 50 (2%) unseen layouts before practice and on 38 of 50 (76%)" in said[1]) == bool(after)


def test_only_a_judged_attempt_at_the_task_is_in_a_success_rate():
    others = [{"interrupted": True}, {}], [{"discarded": True}, {"backward": True}, {"test": "latest"}]
    outcomes = episodes("+-")
    for verdict, kinds in zip("?-", others, strict=True):
        outcomes += [outcome for fields in kinds for outcome in episodes(verdict, **fields)]
    assert (figures(outcomes).episodes, figures(outcomes).unassisted) == (2, "50%")
    assert practice_status(outcomes, 3).startswith("tests passed 0/1, unassisted 50%, takeovers 0%")
