"""The starting policy in the pretraining world, by inference mode and delay.

python benchmarks/delay.py
"""

import json
from dataclasses import asdict

from robot_rl.api import evaluate, load_recipe

CELLS = (("rollforward", 0), ("rollforward", 4), ("naive", 4), ("sync", 4))

if __name__ == "__main__":
    for mode, delay in CELLS:
        overrides = {"robot.options.world": "nominal", "actor.inference": mode, "actor.delay": delay}
        result = evaluate(load_recipe("pick", overrides), episodes=100)
        print(json.dumps({"inference": mode, "delay": delay} | asdict(result)), flush=True)
