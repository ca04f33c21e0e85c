"""Physics steps a second of the Go2: the bare simulator, our back end, and the whole walking task."""

import argparse
import json
import time
from collections.abc import Callable

import mujoco
import mujoco.batch
import torch

from robot_rl.policies.loading import load_mlp
from robot_rl.recipes.schema import find_bundle
from robot_rl.robots.go2 import RATE_HZ
from robot_rl.sim.batched.physics import open_physics
from robot_rl.sim.go2.model import build_go2
from robot_rl.sim.go2.walk import Walk

_TICKS, _ROUNDS = 50, 7

type Run = Callable[[], None]


def bare(
    model: mujoco.MjModel, start: torch.Tensor, actions: torch.Tensor, substeps: int, backend: str
) -> Run:
    if backend == "mujoco":
        batch = mujoco.batch.Batch(model, len(start), torch.get_num_threads())
        qpos, qvel, ctrl = (torch.from_numpy(batch.bind(name)) for name in ("qpos", "qvel", "ctrl"))
        return replay(qpos, qvel, ctrl, lambda: batch.step(nstep=substeps), start, actions)
    import mujoco_warp
    import warp

    warp.set_device("cpu" if backend == "warp-cpu" else "cuda")
    on_device, data = mujoco_warp.put_model(model), mujoco_warp.make_data(model, nworld=len(start))
    with warp.ScopedCapture() as capture:
        for _ in range(substeps):
            mujoco_warp.step(on_device, data)
    qpos, qvel, ctrl = (warp.to_torch(field) for field in (data.qpos, data.qvel, data.ctrl))
    return replay(qpos, qvel, ctrl, lambda: warp.capture_launch(capture.graph), start, actions)


def replay(
    qpos: torch.Tensor,
    qvel: torch.Tensor,
    ctrl: torch.Tensor,
    step: Run,
    start: torch.Tensor,
    actions: torch.Tensor,
) -> Run:
    def run() -> None:
        qpos[:], qvel[:] = start, 0
        for action in actions:
            ctrl[:] = action
            step()

    return run


def seconds(run: Run) -> float:
    began = time.perf_counter()
    run()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began


@torch.no_grad()
def measure(count: int, backend: str) -> dict[str, int]:
    """All three take the same trotting commands in turns, to meet like contacts. The best round counts."""
    model, worlds = build_go2().compile(), Walk(count, backend, 0, staggered=False)
    policy = load_mlp(find_bundle("shipped:go2-walk")).to(worlds.device)
    state, recorded = worlds.reset().state, []
    start = worlds.robots.physics.data("qpos").clone()
    for _ in range(_TICKS):
        recorded.append(policy.act(state))
        state = worlds.step(recorded[-1]).seen.state
    actions, substeps = torch.stack(recorded), round(1 / (RATE_HZ * model.opt.timestep))
    physics = open_physics(model, count, backend, worlds.robots.physics.varied)
    fields = map(physics.data, ("qpos", "qvel", "ctrl"))

    def task() -> None:
        worlds.reset()
        for action in actions:
            worlds.step(action)

    runs = {
        "bare": bare(model, start, actions, substeps, backend),
        "back_end": replay(*fields, lambda: physics.step(substeps), start, actions),
        "task": task,
    }
    rounds = [{name: seconds(run) for name, run in runs.items()} for _ in range(_ROUNDS)]
    return {name: round(count * _TICKS * substeps / min(r[name] for r in rounds)) for name in runs}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=256)
    parser.add_argument("--backend", default="mujoco", choices=["mujoco", "warp", "warp-cpu"])
    args = parser.parse_args()
    print(json.dumps(measure(args.worlds, args.backend)))
