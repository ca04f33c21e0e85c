"""Networks as ONNX graphs."""

import logging
import warnings
from typing import Any

import torch
from torch import nn


def onnx_model(network: nn.Module, *examples: torch.Tensor, **options: Any) -> Any:
    """Its `ModelProto`. The `options` are those of `torch.onnx.export`."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(network.eval(), examples, verbose=False, **options)
    assert program is not None
    return program.model_proto
