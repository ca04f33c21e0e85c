"""Faults at random moments of a real-time run over a network, and an audit of what was stored and commanded.

    python -m benchmarks.faults --out DIR [--faults 200] [--seed 0] [--recipe benchmarks/joint_arm.toml]

It moves into namespaces of its own. Each kind of fault comes equally often. One in five comes while the last
is still being recovered from, and the others within a second of the next acknowledged tick.
"""

import argparse
import json
import os
import random
import shutil
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.lab import ISOLATED, Lab
from benchmarks.witness import digest
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore

KINDS = (
    *((fault, name) for fault in ("kill", "hang up", "freeze") for name in ("actor", "learner", "serve")),
    *(("fill", name) for name in ("actor", "learner")),
    *(("stall", name) for name in ("observe", "command", "camera")),
    ("cut", "link"),
    ("truncate", "checkpoint"),
)
_RECOVERY = 180
"""Seconds without an acknowledged tick after which the run counts as stuck."""


def strike(lab: Lab, fault: str, name: str, rng: random.Random) -> None:
    # One in four outlasts the heartbeats, so that the connection is given up.
    seconds = rng.uniform(6, 8) if rng.random() < 0.25 else rng.uniform(0.2, 2)
    if fault == "kill":
        lab.kill(name)
    elif fault == "hang up":
        lab.hang_up(name)
    elif fault == "truncate":
        lab.kill("learner")
        if files := sorted(RunFolder(lab.run).checkpoint.glob("*")):
            file = rng.choice(files)
            os.truncate(file, int(rng.random() * file.stat().st_size))
    else:
        lasting = {"freeze": lab.frozen, "fill": lab.full, "stall": lab.stalled}
        with lab.unplugged() if fault == "cut" else lasting[fault](name):
            lab.wait(seconds)


def recover(lab: Lab, ticks: int = 3) -> float:
    began, wanted = time.monotonic(), len(lab.notes("acknowledged")) + ticks
    if not lab.wait(_RECOVERY + ticks, lambda: len(lab.notes("acknowledged")) >= wanted):
        raise RuntimeError(f"the run is stuck; see the logs in {lab.folder}")
    return time.monotonic() - began


def campaign(folder: Path, recipe: str, faults: int, seed: int) -> dict[str, object]:
    rng, recoveries = random.Random(seed), []
    deck = [kind for _ in range(0, faults, len(KINDS)) for kind in rng.sample(KINDS, len(KINDS))][:faults]
    with closing(Lab(folder, [recipe, "--clock", "realtime", "--practice.episodes", "100000"])) as lab:
        recover(lab)
        for number, (fault, name) in enumerate(deck, 1):
            lab.wait(rng.random())
            print(f"{number}: {fault} {name}", file=sys.stderr, flush=True)
            strike(lab, fault, name, rng)
            if rng.random() < 0.8:
                recoveries.append(recover(lab))
        recover(lab, 60)
    shutil.copytree(lab.run, folder / "run")
    with closing(EpisodeStore(RunFolder(folder / "run").store)) as store:
        stored, outcomes = Counter(map(digest, store.ticks())), store.outcomes()
    made, acknowledged = (set(lab.notes(kind)) for kind in ("made", "acknowledged"))
    opened, closed = (set(map(int, lab.notes(kind))) for kind in ("opened", "closed"))
    return {
        "faults": len(deck),
        "episodes": len(outcomes),
        "acknowledged": len(acknowledged),
        "acknowledged_and_lost": len(acknowledged - stored.keys()),
        "unacknowledged_and_lost": len(made - acknowledged - stored.keys()),
        "stored_twice": stored.total() - len(stored),
        "commands": len(lab.notes("commands")),
        "unsafe_commands": lab.notes("commands").count("unsafe"),
        "hang_ups_without_closing": len(lab.hung_up & opened - closed),
        "tracebacks": sum(log.read_text().count("Traceback") for log in folder.glob("*.log")),
        "other_exits": Counter(f"{name} {status}" for name, status in lab.exits),
        "median_recovery_seconds": round(sorted(recoveries)[len(recoveries) // 2], 1),
        "longest_recovery_seconds": round(max(recoveries), 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--recipe", default=str(Path(__file__).with_name("joint_arm.toml")))
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.isolated:
        os.execvp(
            ISOLATED[0], [*ISOLATED, sys.executable, "-m", "benchmarks.faults", *sys.argv[1:], "--isolated"]
        )
    given.out.mkdir(parents=True)
    print(json.dumps(campaign(given.out.resolve(), given.recipe, given.faults, given.seed)))
