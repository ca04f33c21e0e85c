"""Any registered Isaac Lab task behind the `Worlds` protocol."""

import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.spec import Camera
from robot_rl.sim.batched.worlds import Seen, Step
from robot_rl.sim.isaac import lab
from robot_rl.sim.isaac.go2 import Go2Velocity
from robot_rl.sim.isaac.lift import FrankaLift
from robot_rl.sim.isaac.plain import Plain
from robot_rl.sim.isaac.translation import Translation

GO2, LIFT = "Isaac-Velocity-Flat-UnitreeGo2", "IsaacContrib-Lift-Cube-Franka-IK-Abs"
_MAPPED = {GO2: Go2Velocity, LIFT: FrankaLift}


class IsaacWorlds:
    """One at a time in a process. Isaac Lab's chatter goes to stderr, since stdout may be JSON."""

    def __init__(
        self,
        count: int,
        backend: str,
        seed: int,
        task: str = GO2,
        assets: str = "",
        device: str = "auto",
        overrides: Sequence[str] = (),
        reward_scale: float = 1.0,
        staggered: bool = True,
        cameras: Sequence[str] = (),
        instruction: str = "",
    ) -> None:
        """`assets` is a folder in place of the asset servers. `overrides` are as in Isaac Lab's commands.

        `cameras` are sensors of the task's scene. A VLA gets their frames and the `instruction`.
        """
        if backend != "auto":
            raise InputError(
                f"Isaac Lab is a back end of its own, so the back end must be 'auto', not {backend!r}; "
                "its option `device` chooses between cpu and cuda"
            )
        if not isinstance(overrides, list | tuple) or not all(isinstance(item, str) for item in overrides):
            raise InputError(
                f"`overrides` must be a list of strings such as 'env.KEY=VALUE', not {overrides!r}"
            )
        if not isinstance(cameras, list | tuple):
            raise InputError(f"`cameras` must be a list of the scene's sensors, not {cameras!r}")
        if not reward_scale > 0:
            raise InputError(f"`reward_scale` must be positive, not {reward_scale}")
        self.count, self.device, self.instructions = count, _choose(device), [instruction] * count
        self._reward_scale, self._staggered = reward_scale, staggered
        if assets:
            lab.use_assets(assets)
        with redirect_stdout(sys.stderr), ExitStack() as opened:
            name, config, agent = lab.load_task(task, overrides)
            kind: Any = _MAPPED.get(name, Plain)
            kind.configure(config)
            config.scene.num_envs, config.sim.device, config.seed = count, self.device, seed % 2**32
            config.compute_final_obs = True
            config.num_rerenders_on_reset = max(config.num_rerenders_on_reset, bool(cameras))
            self.env = opened.enter_context(lab.running(name, config, scenery=bool(cameras)))
            self._translation: Translation = (
                Plain(self.env, agent, bool(cameras)) if kind is Plain else kind(self.env, agent)
            )
            self.spec = replace(self._translation.spec, cameras=tuple(map(self._camera, cameras)))
            self.wiring = self._translation.wiring
            if abs(self.env.step_dt * self.spec.rate_hz - 1) > 1e-6:
                raise InputError(f"steps of {config.sim.dt} s do not make a tick at {self.spec.rate_hz} Hz")
            self._opened = opened.pop_all()

    def reset(self) -> Seen:
        with redirect_stdout(sys.stderr):
            observed, _ = self.env.reset()
        if self._staggered:  # Or every world would time out on the same tick.
            self.env.episode_length_buf.random_(self.env.max_episode_length)
        nothing = torch.zeros(self.count, device=self.device)
        return self._translation.advance(observed, nothing, nothing == 0)

    def step(self, actions: Tensor) -> Step:
        translation = self._translation
        with redirect_stdout(sys.stderr):
            observed, reward, failed, timed_out, extras = self.env.step(translation.command(actions))
        # Isaac Lab reuses these buffers, and leaves the final observations of earlier steps in `extras`.
        reward, ended = reward * self._reward_scale, failed | timed_out
        terminated = ended if self.env.cfg.is_finite_horizon else failed.clone()
        last = extras["final_obs"] if (any_ended := bool(ended.any())) else observed
        before = translation.outcome(last, reward, terminated) if any_ended else None
        final = seen = translation.advance(observed, reward, ended)
        if before is not None:
            rows = ended[:, None]
            final = Seen(before.state.where(rows, seen.state), before.privileged.where(rows, seen.privileged))
        measures = translation.measures(last) | {"terminations": terminated.float()}
        return Step(seen, final, reward, terminated, ended & ~terminated, torch.ones_like(reward), measures)

    def render(self, which: Tensor) -> dict[str, Tensor]:
        sensors = self.env.scene.sensors
        with redirect_stdout(sys.stderr):
            return {
                c.name: sensors[c.name].data.output["rgb"].torch[which, ..., :3] for c in self.spec.cameras
            }

    def close(self) -> None:
        with redirect_stdout(sys.stderr):
            self._opened.close()

    def _camera(self, name: str) -> Camera:
        sensors = self.env.scene.sensors
        coloured = {k: s.cfg for k, s in sensors.items() if "rgb" in getattr(s.cfg, "data_types", ())}
        if name not in coloured:
            raise unknown("RGB camera of the task's scene", name, coloured)
        return Camera(name, coloured[name].width, coloured[name].height)


def _choose(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"`device` must be auto, cpu, cuda or cuda:N, not {device!r}")
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise InputError(f"there is no CUDA GPU for the device {device!r}")
    return device if ":" in device else f"cuda:{torch.cuda.current_device()}"
