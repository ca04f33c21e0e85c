"""Three 640x480 cameras and 14 joints at 30 Hz: the store's size, the actor's time and the learner's memory.

    python -m benchmarks.real_sizes store|loop|memory --out DIR [--recipe FILE]

`store` records one demonstration of 900 ticks, which the other two use. `loop` practises for 5 minutes in
real time, with the actor on one core and the learner and the VLA on the other. `memory` starts a learner on 5
and on 50 copies of the demonstration, and takes its peak until its first fits have ended.
"""

import argparse
import json
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from msgspec.structs import replace

from benchmarks.actor_load import timed_practice
from robot_rl.core.clock import LockstepClock
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import square
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import read_run
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.data_import import import_dataset
from robot_rl.jobs.finetune import finetune_on
from robot_rl.jobs.record import record
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.subprocesses import learner_process


def store(recipe: Recipe, out: Path) -> dict[str, float]:
    """The loss is against the robot's own frames, which the same commands bring back."""
    began = time.process_time()
    record(recipe, 1, recording := out / "recording")
    seconds, [episode] = time.process_time() - began, read_run(RunFolder(recording)).episodes
    robot, errors = recipe.robot(LockstepClock()), []
    for tick, images in zip(episode.ticks(), episode.frames(), strict=True):
        for name, seen in robot.observe().images.items():
            pairs = (seen, images[name]), (square(seen, 64), square(images[name], 64))
            errors.append([np.square(true.astype(np.float32) - kept).mean() for true, kept in pairs])
        robot.command(np.array(tick.executed))
    whole, small = (10 * np.log10(255**2 / np.mean(errors, axis=0))).round(1).tolist()
    size = sum(path.stat().st_size for path in recording.rglob("*") if path.is_file())
    return {
        "kb_a_tick": round(size / episode.length / 1000, 1),
        "cpu_ms_a_tick": round(1000 * seconds / episode.length, 1),
        "psnr_db": round(whole, 1),
        "psnr_db_at_64_px": round(small, 1),
    }


def _started(recipe: Recipe, out: Path, run: RunFolder, copies: int) -> Recipe:
    """A `run` with the demonstration, and the recipe that goes on with it from a cloned VLA."""
    if not Bundle.exists(base := out / "base"):
        quick = replace(recipe, finetune=replace(recipe.finetune, steps=200))
        finetune_on(quick, Bundle(recipe.describe_robot(), {}), [str(out / "recording")], base)
    practice = replace(recipe.practice, demonstrations=copies, episodes=10**6)
    recipe = replace(recipe, bundle=str(base), clock="realtime", practice=practice)
    import_dataset(str(out / "recording"), recipe, run.root)
    with closing(EpisodeStore(run.store)) as stored:
        [outcome] = stored.outcomes()
        ticks, videos = list(stored.episode(*(key := (outcome.actor, outcome.episode)))), stored.videos(*key)
        for number in range(1, copies):
            stored.add_tick(*(replace(tick, episode=number) for tick in ticks), videos=videos)
            stored.add_outcome(replace(outcome, episode=number))
    return recipe


def loop(recipe: Recipe, out: Path) -> dict[str, float]:
    return timed_practice(_started(recipe, out, RunFolder(out / "loop"), 1), out / "loop", minutes=5)


def memory(recipe: Recipe, out: Path) -> dict[str, float]:
    peaks = {}
    for copies in (5, 50):
        run = RunFolder(out / f"memory-{copies}")
        # The number of steps changes how long a fit takes, and not what it holds.
        started = _started(replace(recipe, encoder=replace(recipe.encoder, steps=30)), out, run, copies)
        with learner_process(started, run.root):
            [learner] = psutil.Process().children()
            while not run.defaults.exists():
                time.sleep(1)
            time.sleep(10)
            status = Path(f"/proc/{learner.pid}/status").read_text()
        peaks[f"mb_with_{copies}"] = round(int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6)
    return peaks


if __name__ == "__main__":
    parts = {part.__name__: part for part in (store, loop, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--recipe", type=Path, default=Path(__file__).with_name("lab_arm.toml"))
    given = parser.parse_args()
    print(json.dumps(parts[given.part](load_recipe(given.recipe), given.out.resolve())))
