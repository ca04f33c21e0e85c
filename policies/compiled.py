"""Networks as ONNX graphs, and the actor's fast path run as such."""

import logging
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import nn

from robot_rl.core.types import Array, Images
from robot_rl.policies.encoders.keypoints import Encoder
from robot_rl.policies.residual import Corrector, ResidualPolicy
from robot_rl.policies.scaling import stack_frames

_WORTH_IT_HZ = 20.0
"""Compiling takes some 10 s and saves 3 ms a tick, which a slower robot does not miss."""


def onnx_model(network: nn.Module, *examples: torch.Tensor, **options: Any) -> Any:
    """Its `ModelProto`. The `options` are those of `torch.onnx.export`."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(network.eval(), examples, verbose=False, **options)
    assert program is not None
    return program.model_proto


def for_real_time(corrector: Corrector) -> Corrector:
    """The same, to rounding. On one small frame PyTorch spends most of its time between the operations."""
    encoder, policy = corrector.encoder, corrector.policy
    if not isinstance(encoder, Encoder) or encoder.spec.rate_hz < _WORTH_IT_HZ:
        return corrector
    weights = [weight.detach() for weight in policy.parameters()]
    graph = _Graph(_Weightless(policy), torch.zeros(1, policy.inputs), *weights)
    return _Compiled(
        _CompiledEncoder(encoder), corrector.encoder_version, policy, graph, [w.numpy() for w in weights]
    )


class _Graph:
    def __init__(self, network: nn.Module, *examples: torch.Tensor) -> None:
        network(*examples)  # Tracing must not be the first to fill a cache.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = onnx_model(network, *examples).SerializeToString()
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._names = [each.name for each in self._session.get_inputs()]

    def __call__(self, *inputs: Array) -> Array:
        """The output for a batch of one."""
        output: Array = self._session.run(None, dict(zip(self._names, inputs, strict=True)))[0][0]
        return output


class _CompiledEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self.spec, self.size = encoder.spec, encoder.size
        self._bag = lru_cache(1)(lambda instruction: encoder.bag_of_words([instruction]).numpy())
        black = {c.name: np.zeros((c.height, c.width, 3), np.uint8) for c in self.spec.cameras}
        frames = torch.from_numpy(stack_frames(self.spec, black))[None]
        self._graph = _Graph(encoder, frames, torch.zeros(1, len(encoder.config.vocabulary)))

    def encode(self, images: Images, instruction: str) -> Array:
        return self._graph(stack_frames(self.spec, images)[None], self._bag(instruction))


class _Weightless(nn.Module):
    """The residual with its weights as inputs, so that new ones need no new graph."""

    def __init__(self, policy: ResidualPolicy) -> None:
        super().__init__()
        self._policy = policy

    def forward(self, observed: torch.Tensor, *weights: torch.Tensor) -> Any:
        names = (name for name, _ in self._policy.named_parameters())
        return torch.func.functional_call(self._policy, dict(zip(names, weights, strict=True)), observed)


@dataclass(frozen=True)
class _Compiled(Corrector):
    graph: _Graph
    weights: list[Array]
    """Views of the policy's own, which are loaded in place."""

    def _infer(self, observed: Array) -> Array:
        return self.graph(observed[None], *self.weights)
