"""Fits the encoder and its imitation head to a run's own frames."""

from collections.abc import Sequence
from copy import deepcopy
from threading import Event

import numpy as np
import torch
from torch.nn import functional

from robot_rl.core.types import Array
from robot_rl.policies.devices import keep_freed_memory, to_device
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.rl.encoder_dataset import EncoderDataset, EncoderEpisode

_BATCH, _RATE, _DECAY = 32, 2e-3, 0.05
_SHIFT, _BRIGHTNESS, _STATE_NOISE = 2 / 64, 0.1, 0.03
_WEIGHTS = {"imitation": 1.0, "hindsight": 1.0, "state": 0.3, "progress": 0.3, "done": 0.3}


def fit(
    start: FittedEncoder,
    episodes: Sequence[EncoderEpisode],
    steps: int,
    device: torch.device,
    rng: np.random.Generator,
    stop: Event,
) -> tuple[FittedEncoder, dict[str, float]]:
    """A copy of `start` after so many steps, unless told to `stop`, and each loss term's mean.

    AdamW descends the sum of the terms of `_losses`, on batches with random shifts and brightness:

        L = imitation + hindsight + 0.3 (state + progress + done)

    The learning rate rises over the first 20 steps, and falls linearly to 0 over the last two thirds.
    `start.units` must have been measured. The copy stays on `device`.
    """
    keep_freed_memory()
    encoder = deepcopy(start).to(device).train()
    examples = EncoderDataset(episodes, start.units, start.spec.rate_hz)
    optimiser = torch.optim.AdamW(encoder.parameters(), _RATE, weight_decay=_DECAY, fused=True)
    losses = torch.zeros(steps, len(_WEIGHTS), device=device)  # Read once, so that no step waits for a GPU.
    for step, ticks in enumerate(examples.draw(steps, _BATCH, rng)):
        if stop.is_set():
            break
        # The rate ends at zero, which does what averaging the weights would.
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 20, 1, 1.5 * (1 - step / steps))
        terms = _losses(encoder, _augmented(examples.batch(ticks), rng, device))
        optimiser.zero_grad()
        torch.stack([_WEIGHTS[name] * term for name, term in terms.items()]).sum().backward()
        optimiser.step()
        losses[step] = torch.stack([terms[name] for name in _WEIGHTS]).detach()
    means = losses.cpu().double().mean(0).tolist()
    return encoder.eval(), {f"encoder_{name}_loss": mean for name, mean in zip(_WEIGHTS, means, strict=True)}


def _losses(encoder: FittedEncoder, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The encoder's loss terms, each a scalar. States s, actions a and offsets are in `Units`.

    With the summary z of the pictures and a noisy state, and ŝ, p̂ and d̂ read from the pictures alone:

        imitation = mean |head(z) − a|        over the ticks that are worth imitating
        hindsight = mean |z[:2 A] − offsets|  over the ticks of successes
        state     = mean |ŝ − s|
        progress  = mean |p̂ − t / T|          over the ticks of successes, each T ticks long
        done      = the cross-entropy of the logit d̂ against "this is the end of a success"

    With A actions, `offsets` is (batch, 2 A): how far the robot went from here to its next event, such as
    a grasp, and to the episode's end.
    """
    features = encoder(batch["pictures"], batch["bags"])
    summary = encoder.summarise(features, batch["noisy state"])
    offsets, read = batch["offsets"], encoder.readout(features[:, : encoder.config.features])
    return {
        "imitation": _error(encoder.head(summary), batch["action"], batch["imitated"]),
        "hindsight": _error(summary[:, : offsets.shape[1]], offsets, batch["succeeded"]),
        "state": functional.l1_loss(read[:, 2:], batch["state"]),
        "progress": _error(read[:, :1], batch["progress"][:, None], batch["succeeded"]),
        "done": functional.binary_cross_entropy_with_logits(read[:, 1], batch["finished"]),
    }


def _error(predicted: torch.Tensor, wanted: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    return ((predicted - wanted).abs().mean(1) * counted).sum() / counted.sum().clamp(min=1)


def _augmented(
    batch: dict[str, Array], rng: np.random.Generator, device: torch.device
) -> dict[str, torch.Tensor]:
    """Each picture is shifted and its brightness changed, and the state gets noise."""
    pictures, state = batch["pictures"], batch["state"]
    size = pictures.shape[2]
    reach = round(_SHIFT * size)
    padded = np.pad(pictures.reshape(-1, size, size, 3), [(0, 0), (reach,) * 2, (reach,) * 2, (0, 0)], "edge")
    corners = rng.integers(2 * reach + 1, size=(len(padded), 2))
    shifted = np.stack(
        [each[y : y + size, x : x + size] for each, (y, x) in zip(padded, corners, strict=True)]
    )
    gain = rng.uniform(1 - _BRIGHTNESS, 1 + _BRIGHTNESS, (len(shifted), 1, 1, 1)).astype(np.float32)
    noisy = state + _STATE_NOISE * rng.standard_normal(state.shape, np.float32)
    arrays = batch | {"pictures": shifted, "noisy state": noisy}
    tensors = {name: to_device(array, device) for name, array in arrays.items()}
    # Pictures travel as bytes, a quarter of their size as floats.
    return tensors | {
        "pictures": (tensors["pictures"].float() * to_device(gain, device)).reshape(pictures.shape)
    }
