"""The loss terms of the off-policy update. Each is a scalar, and is logged under its function's name.

Actions have shape (batch, actions) and span about -1..1. `action` is the policy's, the base action plus
the residual, before it is clipped. `executed` is the action that the robot carried out.
"""

import torch


def critic_loss(q: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """mean (Q_i − y)², over the members and the batch. `q` is (members, batch) and `target` is (batch,)."""
    return (q - target).square().mean()


def value_loss(q: torch.Tensor) -> torch.Tensor:
    """−mean Q_i(s, π(s)): TD3's policy loss (Fujimoto, 2018), with the whole ensemble's mean as in RLPD."""
    return -q.mean()


def cloning_loss(action: torch.Tensor, executed: torch.Tensor, human: torch.Tensor) -> torch.Tensor:
    """mean (π(s) − a)² over demonstrations and interventions, as in DDPG with demonstrations (Nair, 2018)."""
    return _masked_error(action, executed, human)


def self_imitation_loss(action: torch.Tensor, executed: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """mean (π(s) − a)² over the unassisted last stretch of each success (after Oh, 2018)."""
    return _masked_error(action, executed, mask)


def caution_loss(action: torch.Tensor, executed: torch.Tensor) -> torch.Tensor:
    """mean (π(s) − a)² over the whole batch, which keeps the policy near its data, as in TD3+BC."""
    return (action - executed).square().mean()


def restraint_loss(residual: torch.Tensor) -> torch.Tensor:
    """mean residual², which leaves the base action alone where the critics do not care."""
    return residual.square().mean()


def steadiness_loss(residual: torch.Tensor) -> torch.Tensor:
    """The residual's variance over the batch.

    The critics know the worth of a lasting offset far better than that of each state's own correction.
    """
    return residual.var(0, correction=int(len(residual) > 1)).mean()


def overshoot_loss(action: torch.Tensor) -> torch.Tensor:
    """mean (π(s) − clip π(s))². Clipping hides the critics' gradient, so this pulls an action back."""
    return (action - action.clamp(-1, 1)).square().mean()


def _masked_error(action: torch.Tensor, executed: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return ((action - executed).square().mean(1) * mask).sum() / mask.sum().clamp(min=1)
