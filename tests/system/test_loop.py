"""The `debug` recipe through real processes and sockets."""

import json
import os
import re
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from robot_rl.data.bundle import Bundle
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.fast_path.controller import load_controller


def stored(run):
    with closing(EpisodeStore(run / "episodes.sqlite")) as store:
        return list(store.ticks()), store.outcomes()


def until(process, text):
    for line in process.stderr:
        if text in line:
            return
    pytest.fail(f"it ended without printing {text!r}")


def survivors(processes):
    _, alive = psutil.wait_procs(processes, timeout=20)
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_the_actors_actions_follow_the_learners_weights(cli, tmp_path):
    run, quiet = tmp_path / "run", ("--actor.exploration", 0)
    summary = cli("train", "debug", "--out", run, *quiet)
    assert summary == json.loads((run / "summary.json").read_text())
    ticks, outcomes = stored(run)
    assert summary["episodes"] == sum(not outcome.demonstration for outcome in outcomes) == 3
    assert len(ticks) == sum(outcome.ticks + 1 for outcome in outcomes)

    driven = [tick for tick in ticks if tick.control == "policy"]
    versions = [tick.residual_version for tick in driven]
    assert versions == sorted(versions)
    assert versions[0] == 0
    assert all(any(tick.residual) == (tick.residual_version > 0) for tick in driven)
    unclipped = [tick for tick in driven if not tick.violations and tick.residual_version]
    assert unclipped
    assert all(np.allclose(tick.executed, np.add(tick.base, tick.residual)) for tick in unclipped)
    assert min(tick.chunk_age for tick in driven) == 4

    page = Path(summary["report"]).read_text()
    assert re.findall(r'src="([^,]*)', page) == 2 * ["data:video/mp4;base64"] + 2 * [
        "data:image/svg+xml;base64"
    ]
    assert len(EventAccumulator(str(run / "tensorboard")).Reload().Scalars("episode/ticks")) == 3
    again = cli("eval", "debug", "--bundle", summary["bundle"], "--episodes", 2)
    assert again == json.loads((run / "after.json").read_text())

    # A resumed actor's first action is exactly what the saved weights give.
    controller = load_controller(Bundle.load(run / "bundle"), None)
    assert cli("train", "debug", "--out", run, "--episodes", 4, *quiet)["episodes"] == 4
    first = next(tick for tick in stored(run)[0][len(ticks) :] if tick.control == "policy")
    inputs = (np.array(values, np.float32) for values in (first.features, first.state, first.base))
    assert first.residual == controller.residual(*inputs).tolist()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ctrl_c_or_a_kill_leaves_no_process_and_keeps_the_work(start, cli, tmp_path, number, status):
    process = start("train", "debug", "--out", "run", "--episodes", 19, forked=False)
    until(process, "Practising 1/")
    children = psutil.Process(process.pid).children(recursive=True)
    assert len(children) == 2
    os.killpg(process.pid, number)
    assert process.wait(60) == status
    if number == signal.SIGINT:
        assert not any(child.is_running() for child in children)
    assert not survivors(children)
    assert "Traceback" not in process.stderr.read()
    assert len(stored(tmp_path / "run")[1]) >= 3
    residual = load_controller(Bundle.load(tmp_path / "run/bundle"), None).policy
    assert residual(np.ones(residual.inputs, np.float32)).any()
    assert "It took 2 demonstrations" in Path(cli("report", "run")["report"]).read_text()


def test_a_dead_learner_stops_the_actor_with_a_message(start):
    process = start("train", "debug", "--out", "run", "--episodes", 19, "--actor.patience", 10, forked=False)
    until(process, "Practising 1/")
    children = psutil.Process(process.pid).children()
    next(child for child in children if child.cmdline()[-1].endswith("run")).kill()
    assert process.wait(60) == 1
    assert re.search("the learner at .* did not answer", process.stderr.read())
    assert not survivors(children)


def test_three_commands_make_the_same_loop_in_real_time(start, cli, tmp_path):
    servers = start("learner", "debug", "--out", "run"), start("serve", "debug")
    learner, server = (json.loads(process.stdout.readline())["address"] for process in servers)
    sent = cli(
        "actor", "debug", "--learner", learner, "--server", server, "--clock", "realtime", "--episodes", 1
    )
    for process in servers:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    ticks, outcomes = stored(tmp_path / "run")
    assert (sent["episodes"], len(ticks)) == (1, sum(outcome.ticks + 1 for outcome in outcomes))
    assert any(tick.control == "policy" for tick in ticks)
    practice = [tick for tick in ticks if not tick.demonstration]
    assert practice[-1].captured_at - practice[0].captured_at > 0.099 * (len(practice) - 1), (
        "paced, not lockstep"
    )


def test_a_pretrained_bundle_runs_and_is_not_overwritten(cli):
    bundle = cli("pretrain", "debug", "--out", "vla")["bundle"]
    assert cli("eval", "debug", "--bundle", bundle, "--world", "nominal", "--episodes", 1)["success"] == 0
    assert "already holds a bundle" in cli("pretrain", "debug", "--out", "vla", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train pick", "required: --out"),
        ("actor pick", "required: --learner"),
        ("train pick --out run --learner.gama 1", "did you mean 'learner.gamma'"),
        ("eval pick --bundle nowhere", "is not a bundle"),
        ("train debug --out run --reward.options.step 1", "did you mean 'steps'"),
    ],
)
def test_bad_input_exits_2_with_one_message(cli, arguments, message):
    [line] = [
        line
        for line in cli(*arguments.split(), status=2).splitlines()
        if not line.startswith(("Warp", "Console"))
    ]
    assert message in line
