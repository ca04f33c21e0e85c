"""Score Go2 bundles by the simulator's truth, on many 20-second episodes at once."""

import argparse
import json

import torch

from robot_rl.policies.loading import load_whole
from robot_rl.policies.parts import ResidualConfig
from robot_rl.recipes.schema import find_bundle
from robot_rl.sim.go2.walk import EPISODE_TICKS, Walk

_SEED = 900_001
"""No training uses it."""


@torch.no_grad()
def score(
    policy: torch.nn.Module, episodes: int, backend: str = "mujoco", pushes: float = 0.0, **world: object
) -> dict[str, float]:
    """Means over the ticks of each world's first episode. `falls` is the share of those that end in one."""
    worlds = Walk(episodes, backend, _SEED, pushes=pushes, staggered=False, **world)
    state, policy = worlds.reset().state, policy.to(worlds.device)
    running = torch.ones(episodes, dtype=torch.bool, device=worlds.device)
    sums: dict[str, float] = {}
    for _ in range(EPISODE_TICKS):
        step = worlds.step(policy(state))
        over = torch.stack([values for name, values in step.measures.items() if name.startswith("over_")])
        for name, values in {**step.measures, "over_any": over.amax(0), "ticks": running}.items():
            sums[name] = sums.get(name, 0.0) + float(values[running].sum())
        state, running = step.seen.state, running & ~step.terminated
    ticks, falls = sums.pop("ticks"), sums.pop("falls")
    return {name: round(total / ticks, 4) for name, total in sums.items()} | {"falls": falls / episodes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="+")
    parser.add_argument("--world", default="nominal")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--pushes", type=float, default=0.0, help="metres a second")
    args = parser.parse_args()
    for source in args.bundles:
        whole = load_whole(find_bundle(source), ResidualConfig())
        print(source, json.dumps(score(whole, args.episodes, args.backend, args.pushes, world=args.world)))
