"""Robots without cameras, whose reward is known from the state, through the real actor and learner."""

import json


def test_a_gymnasium_environment_is_learned_from_nothing(cli, tmp_path):
    few = "--episodes", 30, "--practice.evaluation-episodes", 5
    cli("train", "gym", "--out", "run", *few)
    before, after = (json.loads((tmp_path / f"run/{when}.json").read_text()) for when in ("before", "after"))
    assert before["measures"]["return"] < -800
    assert after["measures"]["return"] > -500


def test_the_go2_practises_on_its_twin_and_is_filmed(cli, tmp_path):
    few = "--episodes", 2, "--actor.max-ticks", 60, "--practice.evaluation-episodes", 1
    summary = cli(
        "train", "go2-walk", "--out", "run", *few, "--adapt.rounds", 0, "--learner.warm-up-updates", 20
    )
    before, after = (json.loads((tmp_path / f"run/{when}.json").read_text()) for when in ("before", "after"))
    assert (summary["episodes"], summary["demonstrations"]) == (2, 0)
    assert after["measures"]["error"] != before["measures"]["error"]
    assert (tmp_path / "run/after.mp4").stat().st_size > 1000


def test_keys_let_status_ask_a_learner_and_nobody_else(start, cli):
    keys = cli("keys", "left", "--out", "keys")
    learner = start("learner", "gym", "--out", "run", "--link.keys", keys["server"])
    where = "--learner", json.loads(learner.stdout.readline())["address"]
    own = "--link.keys", keys["actors"]["left"]
    cli("actor", "gym", *where, *own, "--actor.name", "left", "--episodes", 1, "--actor.max-ticks", 5)
    [health] = cli("status", *where, *own)["actors"]
    assert (health["name"], health["ticks"], health["episodes"]) == ("left", 6, 1)
    assert "keys" in cli("status", *where, status=2)
