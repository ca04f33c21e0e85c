"""Meta-World's tasks, which the product knows nothing of, each by one `robot-rl train`.

    make metaworld [ARGS="assembly --seeds 0 --variant no-critic"]

It prints one line of JSON a run. Runs that are already in --out are not made again.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil

from robot_rl.core.records import done_quality, judged_practice
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore

TASKS = "assembly", "box-close", "coffee-push", "stick-pull"
VARIANTS = {
    "default": [],
    "delay": ["--delay", "4"],
    # The residual stays at zero until the critics have warmed up, which they then never have.
    "no-critic": ["--learner.warm_up_updates", str(10**9), "--learner.updates_per_tick", "0"],
}


def measure(task: str, seed: int, variant: str, run: RunFolder, flags: list[str]) -> dict[str, Any]:
    command = [sys.executable, "-m", "robot_rl", "train", str(Path(__file__).with_name("metaworld.toml"))]
    command += ["--robot.options.task", f"{task}-v3", "--seed", str(seed), "--out", str(run.root), "--json"]
    began, memory = sum(os.times()[2:4]), 0
    with psutil.Popen([*command, *VARIANTS[variant], *flags], stdout=subprocess.DEVNULL) as train:
        while train.poll() is None:
            with suppress(psutil.Error):
                family = train, *train.children(recursive=True)
                memory = max(memory, sum(each.memory_info().rss for each in family))
                train.wait(1)
    if not run.summary.exists():
        raise SystemExit(f"the run in {run.root} did not finish")
    summary = json.loads(run.summary.read_text())
    with closing(EpisodeStore(run.store)) as store:
        practice = judged_practice(store.outcomes())
        rewarded = [store.labels(o.actor, o.episode)[-1][4] for o in practice if o.verdict]
    return {
        **{"task": task, "seed": seed, "variant": variant},
        **{name: summary[name] for name in ("success_before", "success_after", "robot_minutes")},
        **{"successes": len(rewarded), "rewarded": sum(rewarded)},
        **{name: round(value, 2) for name, value in done_quality(practice).items()},
        **{"cpu_minutes": round((sum(os.times()[2:4]) - began) / 60, 1), "gb": round(memory / 1e9, 1)},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--variant", choices=VARIANTS, default="default")
    parser.add_argument("--out", type=Path, default=Path("runs/metaworld"))
    given, flags = parser.parse_known_args()
    for seed, task in ((seed, task) for seed in given.seeds for task in given.tasks):
        run = RunFolder(given.out / f"{task}-{given.variant}-{seed}")
        if not (result := run.root / "result.json").exists():
            result.write_text(json.dumps(measure(task, seed, given.variant, run, flags)))
        print(result.read_text(), flush=True)
