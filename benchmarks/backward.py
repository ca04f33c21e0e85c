"""Whether one run learns a task and its undoing, and tells the two apart with nobody there.

    python -m benchmarks.backward --out RUN [--seed N] [--episodes 80]

The drawn gantry of examples/ gets a second, blue spot. Its task is to go to the red one, and the backward
task to go to the blue one. Its own reset moves nothing while it is alone. The run starts with no policy, so
the VLA, the encoder and the reward model are all the run's own. The truth scores the model's verdicts.
"""

import argparse
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from examples.gantry import PIXELS, STEP, Gantry, ScriptedHand
from robot_rl.api import Observation, TeleopInput, load_recipe, train
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.runtime.runs import require_absent

RED, BLUE, NEAR = np.array([0.5, 0.3]), np.array([-0.5, -0.3]), 0.12
BACKWARD = "go back to the blue spot"


class TwoSpots(Gantry):
    keeps_scene = False

    def reset(self, seed: int) -> None:
        if not self.keeps_scene:
            self.head = (BLUE + np.random.default_rng(seed).uniform(-0.3, 0.3, 2)).astype(np.float32)
        self.spot = RED

    def observe(self) -> Observation:
        seen, places = super().observe(), np.linspace(1, -1, PIXELS)
        blue = np.hypot(places[:, None] - BLUE[0], places - BLUE[1]) < 0.2
        frame = seen.images["top"]
        frame[blue & ~frame.any(axis=-1)] = 30, 60, 220
        return replace(seen, images={"top": frame})


class Hand(ScriptedHand):
    """It demonstrates and judges whichever task the instruction names, and answers every call."""

    def poll(self, observation: Observation) -> TeleopInput:
        self._way = (BLUE if observation.instruction == BACKWARD else RED) - observation.state
        if not self._demonstrate:
            return TeleopInput()
        return TeleopInput(np.clip(self._way / 2, -STEP, STEP), bool(np.abs(self._way).max() < 0.01))

    def verdict(self) -> bool:
        return bool(np.linalg.norm(self._way) < NEAR)

    def answers_call(self) -> bool:
        return True


def measure(run: RunFolder, seed: int, episodes: int) -> dict[str, object]:
    require_absent(run.store)
    keys = {
        "seed": seed,
        "robot.class": "benchmarks.backward:TwoSpots",
        "teleop.class": "benchmarks.backward:Hand",
        "practice": {"demonstrations": 10, "episodes": episodes, "evaluation_episodes": 20},
        "unattended": {"enabled": True, "backward": BACKWARD},
    }
    train(load_recipe(Path(__file__).parents[1] / "examples/gantry.toml", keys), run.root)
    with closing(EpisodeStore(run.store)) as store:
        outcomes = store.outcomes()
    alone = [outcome for outcome in outcomes if outcome.judge == "model"]
    figures: dict[str, object] = {
        "attended_episodes": len(outcomes) - len(alone),
        "calls": [outcome.call for outcome in outcomes if outcome.call],
    }
    for name, goal in (("forward", RED), ("backward", BLUE)):
        own = [outcome for outcome in alone if outcome.backward == (name == "backward")]
        truth = [bool(np.linalg.norm(goal - outcome.final_state) < NEAR) for outcome in own]
        agreed = sum(outcome.verdict == true for outcome, true in zip(own, truth, strict=True))
        figures[name] = {"episodes": len(own), "true_successes": sum(truth), "right_verdicts": agreed}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=80)
    given = parser.parse_args()
    print(json.dumps(measure(RunFolder(given.out.resolve()), given.seed, given.episodes)))
