"""LeRobot checkpoints through the commands, on the twin."""

import json
import shutil
from contextlib import closing

from robot_rl.cli.main import main
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.fast_path.resnet import RESNET
from tests.policies.checkpoints import act_checkpoint, smolvla_checkpoint


def test_act_practises_as_it_is_and_smolvla_is_tuned_on_that_run_served_and_drives(
    start, cli, shipped, tmp_path, capsys, monkeypatch
):
    act = act_checkpoint(tmp_path / "act", shipped.spec)
    cli("train", "debug", "--bundle", act, "--lerobot.encoder", RESNET, "--out", "run", "--episodes", 1)
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        practice = [tick for tick in store.ticks() if not tick.demonstration]
    assert [tick.chunk_age for tick in practice[:11]] == [None] * 4 + [4, 5, 6, 7, 8, 9, None], "sync"
    assert any(any(tick.residual) for tick in practice if tick.residual_version and tick.residual)

    base = smolvla_checkpoint(tmp_path / "smolvla", shipped.spec)
    small = "--steps", 20, "--max-delay", 4, "--finetune.batch_size", 1, "--finetune.offsets", 2
    tune = "finetune", "debug", "--bundle", base, "--data", "run", "--out", "tuned", *small, "--json"
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    assert main([*map(str, tune)]) == 0  # Here, where LeRobot's ten seconds of imports are already made.
    tuned = json.loads(capsys.readouterr().out)
    assert tuned["lag"]["dx"] > 2 * shipped.spec.action[0].lag, "the twin's servos are slow"
    shutil.rmtree(base)
    server = json.loads(start("serve", "debug", "--bundle", "tuned").stdout.readline())["address"]
    result = cli("eval", "debug", "--bundle", "tuned", "--server", server, "--episodes", 1)
    assert (result["stalled_ticks"], result["delay_ticks"]) == (0, 4), "asynchronous, by default"
