"""Layers in NumPy, built from weights under PyTorch's names. Images are (rows, columns, channels)."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, reduce
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array

type Layer = Callable[[Array], Array]
_EPSILON = 1e-5
"""PyTorch's, in both kinds of normalisation."""


class LayerBuilder:
    """Makes layers from named weights. A missing, misshapen or non-finite one is refused by name."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.unused = dict(weights)

    def take(self, name: str, *shape: int) -> Array:
        if name not in self.unused:
            raise InputError(f"the weights lack {name!r}")
        if (array := self.unused.pop(name)).shape != shape:
            raise InputError(f"the weight {name!r}, of shape {array.shape}, does not fit")
        if not np.isfinite(array).all():
            raise InputError(f"the weight {name!r} is not finite")
        return np.asarray(array, np.float32)

    def linear(self, name: str, inputs: int, outputs: int) -> Layer:
        weight, bias = self.take(f"{name}.weight", outputs, inputs), self.take(f"{name}.bias", outputs)
        return lambda x: x @ weight.T + bias

    def mlp(self, name: str, *sizes: int) -> Layer:
        """As `policies.layers.mlp` makes it."""
        layers = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            if index:
                layers += [self._layer_norm(f"{name}.{3 * index - 2}", inputs), relu]
            layers.append(self.linear(f"{name}.{3 * index}", inputs, outputs))
        return chain(*layers)

    def convolution(
        self, name: str, norm: str, inputs: int, outputs: int, kernel: int, stride: int = 1
    ) -> Layer:
        """With the batch normalisation `norm` folded in."""
        gain, bias, mean, variance = (
            self.take(f"{norm}.{field}", outputs)
            for field in ("weight", "bias", "running_mean", "running_var")
        )
        self.take(f"{norm}.num_batches_tracked")
        if (variance < 0).any():
            raise InputError(f"the weight '{norm}.running_var' is negative")
        gain = gain / np.sqrt(variance + _EPSILON)
        weight = self.take(f"{name}.weight", outputs, inputs, kernel, kernel).transpose(2, 3, 1, 0)
        matrix, offset = weight.reshape(-1, outputs) * gain, bias - mean * gain

        def convolve(image: Array) -> Array:
            patches = windows(image, kernel, stride)
            return (patches.reshape(-1, len(matrix)) @ matrix + offset).reshape(*patches.shape[:2], outputs)

        return convolve

    def _layer_norm(self, name: str, size: int) -> Layer:
        gain, bias = self.take(f"{name}.weight", size), self.take(f"{name}.bias", size)
        return lambda x: standardise(x) * gain + bias


@contextmanager
def building(weights: Mapping[str, Array]) -> Iterator[LayerBuilder]:
    """A weight that no layer has taken by the end is refused."""
    yield (builder := LayerBuilder(weights))
    for name, array in builder.unused.items():
        raise InputError(f"the weight {name!r}, of shape {array.shape}, does not fit")


def chain(*layers: Layer) -> Layer:
    return lambda x: reduce(lambda value, layer: layer(value), layers, x)


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def standardise(x: Array) -> Array:
    """To a mean of 0 and a variance of 1 along the last axis."""
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + _EPSILON)


def windows(image: Array, kernel: int, stride: int) -> Array:
    """A view of shape (rows, columns, kernel, kernel, channels), of the image with a border of zeros."""
    border = (kernel - 1) // 2
    padded = np.pad(image, ((border, border), (border, border), (0, 0)))
    return sliding_window_view(padded, (kernel, kernel, image.shape[2]))[::stride, ::stride, 0]


def spatial_softmax(maps: Array) -> Array:
    """As `encoders.keypoints.spatial_softmax`, for one image's maps of (rows, columns, keypoints)."""
    grid, logits = _grid(*maps.shape[:2]), 2 * maps.reshape(-1, maps.shape[2]).T.copy()
    peak = logits.max(axis=1)
    attention = np.exp(logits - peak[:, None])
    total = attention.sum(axis=1)
    attention /= total[:, None]
    centre = attention @ grid
    spread = np.sqrt(attention @ np.square(grid).sum(1) - np.square(centre).sum(1) + 1e-3)
    return np.concatenate([2 * centre.ravel(), 2 * spread, (peak + np.log(total)) / 10])


@cache
def _grid(rows: int, columns: int) -> Array:
    axes = (np.linspace(-1, 1, size, dtype=np.float32) for size in (rows, columns))
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
