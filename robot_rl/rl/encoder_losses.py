"""The fitted encoder's loss terms, and the mixup that makes a few layouts stand for those around them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from robot_rl.core.types import Array
from robot_rl.policies.encoders.fitted import FittedEncoder


def encoder_losses(encoder: FittedEncoder, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The encoder's loss terms, each a scalar. States s, actions a and offsets are in `Units`.

    With the summary z of the pictures and a noisy state, and ŝ, p̂ and d̂ read from the pictures alone:

        imitation = mean |head(z) − a|        over the ticks that are worth imitating
        hindsight = mean |z[:2 A] − offsets|  over the ticks of successes
        future    = mean |future(z) − ā|      over the ticks that are worth imitating
        layout    = mean |layout(keypoints) − y|, where y is the episode's row of `layout_labels`
        state     = mean |ŝ − s|
        progress  = mean |p̂ − t / T|          over the ticks of successes, each T ticks long
        done      = the cross-entropy of the logit d̂ against "this is the end of a success"

    With A actions, `offsets` is (batch, 2 A): how far the robot went from here to its next event, such as
    a grasp, and to the episode's end. ā holds the mean actions of three spans of the next second.
    The first two terms also count the batch's mixtures, which `mixup_partners` has chosen.
    """
    features, rows = encoder(batch["pictures"], batch["bags"]), len(batch["state"])

    def with_mixtures(own: Tensor) -> Tensor:
        return torch.cat([own, own + batch["share"] * (own[batch["partner"]] - own)])

    summary = encoder.summarise(with_mixtures(features), with_mixtures(batch["noisy state"]))
    action, offsets = with_mixtures(batch["action"]), with_mixtures(batch["offsets"])
    imitated, succeeded = (torch.cat([batch[name], batch["mixed"]]) for name in ("imitated", "succeeded"))
    fused, keypoints = features.tensor_split([encoder.config.features], dim=1)
    read = encoder.readout(fused)
    return {
        "imitation": _error(encoder.head(summary), action, imitated),
        "hindsight": _error(summary[:, : offsets.shape[1]], offsets, succeeded),
        "future": _error(encoder.future(summary[:rows]), batch["future"], batch["imitated"]),
        "layout": functional.l1_loss(encoder.layout(keypoints), batch["layout"]),
        "state": functional.l1_loss(read[:, 2:], batch["state"]),
        "progress": _error(read[:, :1], batch["progress"][:, None], batch["succeeded"]),
        "done": functional.binary_cross_entropy_with_logits(read[:, 1], batch["finished"]),
    }


def mixup_partners(batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    """For each tick x, a `partner` y and a `share` λ in -1..1, which give the mixture x + λ (y − x).

    As in C-Mixup (Yao, 2022), only like ticks are mixed: the partner is the nearest in progress with the
    same grip. Keypoints are places in the picture, so a mixture is much like a layout between the two, or
    beyond the first. It counts as `mixed` if both are imitated ticks of successes.
    """
    usable, sides, progress = batch["imitated"] * batch["succeeded"] > 0, batch["sides"], batch["progress"]
    allowed = usable & (sides[:, None] == sides).all(axis=2) & ~np.eye(len(usable), dtype=bool)
    return {
        "partner": np.where(allowed, np.abs(progress[:, None] - progress), np.inf).argmin(axis=1),
        "share": rng.uniform(-1, 1, (len(usable), 1)).astype(np.float32),
        "mixed": (usable & allowed.any(axis=1)).astype(np.float32),
    }


def _error(predicted: Tensor, wanted: Tensor, counted: Tensor) -> Tensor:
    return ((predicted - wanted).abs().mean(1) * counted).sum() / counted.sum().clamp(min=1)
