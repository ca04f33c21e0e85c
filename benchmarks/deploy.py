"""How often a deployed bundle ends its episodes as done, and how often the simulator agrees.

    python benchmarks/deploy.py runs/demo/bundle --episodes 50 --seed 1

It goes through `robot-rl deploy pick`, and then through a loop of one's own on other layouts.
"""

import argparse
import json
import subprocess
import sys

from robot_rl.api import load_recipe, open_policy
from robot_rl.core.seeds import episode_seed


def by_command(bundle: str, episodes: int, seed: int) -> dict[str, int]:
    flags = "--bundle", bundle, "--episodes", str(episodes), "--seed", str(seed), "--json"
    said = json.loads(subprocess.check_output([sys.executable, "-m", "robot_rl", "deploy", "pick", *flags]))
    missed = sum(each["succeeded"] and not each["done"] for each in said["results"])
    return {key: said[key] for key in ("episodes", "done", "confirmed")} | {"missed": missed}


def by_own_loop(bundle: str, episodes: int, seed: int) -> dict[str, int]:
    recipe, counts = (
        load_recipe("pick", {"bundle": bundle}),
        dict.fromkeys(("done", "confirmed", "missed"), 0),
    )
    with open_policy(recipe) as policy:
        robot = recipe.robot(policy.clock)
        for number in range(episodes):
            robot.reset(episode_seed("own loop", seed, number))
            policy.reset()
            while not policy.ending:
                robot.command(policy.act(robot.observe()))
                policy.wait()
            counts["done"] += policy.done
            counts["confirmed" if policy.done else "missed"] += robot.succeeded()
    return {"episodes": episodes} | counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    given = vars(parser.parse_args())
    print(json.dumps({"command": by_command(**given), "own_loop": by_own_loop(**given)}))
