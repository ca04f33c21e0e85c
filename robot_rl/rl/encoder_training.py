"""Fits the encoder and its imitation head to a run's own frames."""

from collections.abc import Sequence
from copy import deepcopy
from threading import Event

import numpy as np
import torch

from robot_rl.core.types import Array
from robot_rl.policies.devices import keep_freed_memory, to_device
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.rl.encoder_dataset import EncoderDataset, EncoderEpisode
from robot_rl.rl.encoder_losses import encoder_losses, mixup_partners
from robot_rl.rl.muon import Muon

_BATCH, _RATE, _DECAY = 32, 2e-3, 0.05
_SHIFT, _BRIGHTNESS, _STATE_NOISE = 2 / 64, 0.1, 0.03
_WEIGHTS = {
    **dict.fromkeys(("imitation", "hindsight", "future"), 1.0),
    "layout": 2.0,
    **dict.fromkeys(("state", "progress", "done"), 0.3),
}


def fit(
    start: FittedEncoder,
    episodes: Sequence[EncoderEpisode],
    steps: int,
    device: torch.device,
    rng: np.random.Generator,
    stop: Event,
) -> tuple[FittedEncoder, dict[str, float]]:
    """A copy of `start` after so many steps, unless told to `stop`, and each loss term's mean.

    It descends the sum of the terms of `encoder_losses`, on batches with random shifts and brightness:

        L = imitation + hindsight + future + 2 layout + 0.3 (state + progress + done)

    Muon moves the hidden layers' weights, and AdamW the rest. The learning rate rises over the first 20
    steps, and falls linearly to 0 over the last two thirds.
    `start.units` must have been measured. The copy stays on `device`.
    """
    keep_freed_memory()
    encoder = deepcopy(start).to(device).train()
    examples = EncoderDataset(episodes, start.units, start.spec.rate_hz)
    hidden = encoder.hidden_weights()
    others = [weight for weight in encoder.parameters() if all(weight is not each for each in hidden)]
    muon, adam = Muon(hidden, _DECAY), torch.optim.AdamW(others, _RATE, weight_decay=_DECAY, fused=True)
    losses = torch.zeros(steps, len(_WEIGHTS), device=device)  # Read once, so that no step waits for a GPU.
    for step, ticks in enumerate(examples.draw(steps, _BATCH, rng)):
        if stop.is_set():
            break
        # The rate ends at zero, which does what averaging the weights would.
        adam.param_groups[0]["lr"] = rate = _RATE * min((step + 1) / 20, 1, 1.5 * (1 - step / steps))
        batch = examples.batch(ticks)
        terms = encoder_losses(encoder, _augmented(batch | mixup_partners(batch, rng), rng, device))
        encoder.zero_grad()
        torch.stack([_WEIGHTS[name] * term for name, term in terms.items()]).sum().backward()
        adam.step()
        muon.step(rate)
        losses[step] = torch.stack([terms[name] for name in _WEIGHTS]).detach()
    means = losses.cpu().double().mean(0).tolist()
    return encoder.eval(), {f"encoder_{name}_loss": mean for name, mean in zip(_WEIGHTS, means, strict=True)}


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
