"""A LeRobot checkpoint in PPO: Flow-SDE for SmolVLA, pi0 and pi0.5, and Gaussian noise for ACT."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array, Query
from robot_rl.data.bundle import Bundle, FolderPart
from robot_rl.policies.devices import Device, to_device
from robot_rl.policies.imitation.config import FinetuneConfig
from robot_rl.policies.lerobot.layout import PADDED
from robot_rl.policies.lerobot.memory import set_precision
from robot_rl.policies.lerobot.policy import LeRobotPolicy
from robot_rl.policies.lerobot.training import LORA_SPEEDUP, PASS, saved_part, with_lora
from robot_rl.policies.stochastic import FlowSde, GaussianNoise, Samples, deviations

_RATE = 1e-6


class StochasticLeRobot(LeRobotPolicy):
    """A `StochasticPolicy`. It runs LeRobot's own inference, and steps in at one method of the network.

    Only that method has a gradient. For a flow policy it is the action expert's denoising step, so the
    vision-language backbone stays frozen. Call `explore` before anything else.
    """

    def __init__(self, bundle: Bundle, options: FinetuneConfig, device: Device) -> None:
        super().__init__(bundle, str(device.where))
        kind, self._flows = self._config.type, self._config.type in PADDED
        if not (self._flows or kind == "act") or self.timing.history:
            raise InputError(
                f"posttrain takes act, {', '.join(PADDED)} with no history of frames, and this is a "
                f"{kind} policy with {self.timing.history} earlier frames"
            )
        self.network: nn.Module = self._network.requires_grad_(True)
        if not self._flows:
            getattr(self._network.model, "backbone", nn.Identity()).requires_grad_(False)
        self._adapted = with_lora(self._network, None if options.lora == "auto" else options.lora)
        self._network.eval()
        self.learning_rate = _RATE * (LORA_SPEEDUP if self._adapted else 1)
        self.micro_batch = PASS if options.micro_batch == "auto" else options.micro_batch
        self.features: int = self._output_layer().in_features

    def explore(self, ticks: int, noise: float) -> None:
        """Sample the first `ticks` of each chunk. `noise` is that of a regression head."""
        actions, query = len(self.spec.action), self._blank_query()
        if self._flows:
            steps = getattr(self._config, "num_steps", None) or self._config.num_inference_steps
            self._flow = FlowSde(steps, ticks, actions)
        else:
            low, high = (self._layout.commands(torch.full((1, 1, actions), end))[0, 0] for end in (0.0, 1.0))
            units = np.maximum(np.abs(high - low), 1e-6)
            self._gaussian = GaussianNoise(ticks, (deviations(self.spec, noise) / units)[self._layout.action])
        # What the step does not read, such as the backbone, needs neither a copy nor an optimiser's memory.
        self.log_likelihoods(self.sample([query], torch.Generator())[1]).sum().backward()
        for parameter in self.network.parameters():
            parameter.requires_grad_(parameter.grad is not None).grad = None
        set_precision(self.network, bf16=False)
        if any(parameter.dtype != torch.float32 for parameter in self.network.parameters()):
            self._autocast = self._device.autocast

    def sample(self, queries: Sequence[Query], generator: torch.Generator) -> tuple[Array, Samples]:
        samples: Samples = {"query": np.array(queries, object)}

        def note(_: nn.Module, inputs: tuple[Tensor]) -> None:
            if "features" not in samples:  # Of the first step, before anything is drawn.
                samples["features"] = inputs[0].float().mean(1).cpu().numpy()

        def drawn(forward: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
            if self._flows:
                return flow.steer(named["x_t"], forward(*inputs, **named), named["timestep"])
            chunks, kept = self._gaussian.sample(forward(*inputs, **named)[0].float(), generator)
            samples.update(kept)
            return (chunks,)

        options = {}
        if self._flows:
            flow = self._flow.begin(len(queries), generator)
            shape = len(queries), self._config.chunk_size, self._config.max_action_dim
            options["noise"] = to_device(torch.randn(shape, generator=generator), self._device.where)
        with self._stepping_in(drawn), self._output_layer().register_forward_pre_hook(note):
            chunks = self._predict(queries, 0, options)
        return chunks, samples | (flow.samples if self._flows else {})

    def log_likelihoods(self, samples: Samples) -> Tensor:
        found, where, learning = list[Tensor](), self._device.where, torch.is_grad_enabled()

        def judged(forward: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
            with torch.set_grad_enabled(learning):
                if not self._flows:
                    output = forward(*inputs, **named)
                    found.append(self._gaussian.log_likelihoods(output[0].float(), samples))
                    return output
                if not found:  # The stochastic step stands in for the first, and the others are skipped.
                    velocity = forward(*inputs, **named | {"timestep": to_device(samples["time"], where)})
                    found.append(self._flow.log_likelihoods(velocity, samples))
            return torch.zeros_like(named["x_t"])

        options = {"noise": to_device(samples["noisy"], where)} if self._flows else {}
        with self._stepping_in(judged):
            self._predict(list(samples["query"]), 0, options)
        return found[0]

    def parts(self, scratch: Path) -> Mapping[str, FolderPart]:
        names, delay = self._layout.names, self.timing.trained_delay
        return {"vla": saved_part(self._network, self._adapted, self._processors, names, delay, scratch)}

    def _enable_rtc(self) -> bool:
        """The checkpoint is saved with the setting that it came with."""
        return False

    def _output_layer(self) -> nn.Linear:
        return self._network.model.action_out_proj if self._flows else self._network.model.action_head

    @contextmanager
    def _stepping_in(self, wrapper: Callable[..., Any]) -> Iterator[None]:
        model, name = self._network.model, "denoise_step" if self._flows else "forward"
        own = getattr(model, name)
        setattr(model, name, lambda *inputs, **named: wrapper(own, *inputs, **named))
        try:
            yield
        finally:
            delattr(model, name)
