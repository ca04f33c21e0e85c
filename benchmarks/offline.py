"""The offline stage on a Meta-World task: what it gains from logs, and whether practice then dips.

    python -m benchmarks.offline TASK --logs RUN --out DIR

Run it in the environment that `make metaworld` sets. The logs are a finished run of that command, whose
bundle is scored as the policy that made them. All scores are on the same 50 layouts.
"""

import argparse
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.data.store import IMPORTED, EpisodeStore

ONLINE = 20


def measure(task: str, seed: int, logs: RunFolder, out: Path) -> dict[str, Any]:
    run, cloned = RunFolder(out / "run"), out / "cloned"

    def robot_rl(name: str, *flags: object) -> dict[str, Any]:
        recipe = Path(__file__).with_name("metaworld.toml")
        command = ["-m", "robot_rl", name, recipe, "--robot.options.task", f"{task}-v3", "--seed", seed]
        arguments = [sys.executable, *map(str, [*command, *flags]), "--json"]
        return json.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout)

    def score(bundle: Path) -> float:
        return robot_rl("eval", "--bundle", bundle, "--episodes", 50)["success"]

    summary = robot_rl("train", "--offline", "--data", logs.root, "--out", run.root)
    learned = Bundle.load(run.bundle)
    Bundle(learned.spec, {name: part for name, part in learned.parts.items() if name != "residual"}).save(
        cloned
    )
    result = {
        "logged_episodes": summary["episodes"],
        "logging_policy": json.loads(logs.summary.read_text())["success_after"],
        "cloned_successes": score(cloned),
        "offline": score(run.bundle),
        "kept_residual": summary["kept_residual"],
    }
    unaided = "--teleop.options.corrections", 0, "--practice.test_every", 0
    online = robot_rl("train", "--episodes", ONLINE, *unaided, "--out", run.root)
    with closing(EpisodeStore(run.store)) as store:
        verdicts = [o.verdict for o in store.outcomes() if not o.actor.startswith(IMPORTED)]
    return result | {"first_episodes_online": sum(verdicts) / len(verdicts), "then": online["success_after"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--seed", type=int, default=0, help="that of the logs")
    parser.add_argument("--logs", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    print(json.dumps(measure(given.task, given.seed, RunFolder(given.logs.resolve()), given.out.resolve())))
