"""An ensemble of LayerNorm Q-networks, evaluated together in batched matrix products."""

from itertools import pairwise

import torch
from torch import nn


class Critics(nn.Module):
    """Estimates an action's discounted return several times over, with independent MLPs, as in RLPD.

        Q_i(s, a) = W_3 h(W_2 h(W_1 [s, a] + b_1) + b_2) + b_3,   with h = ReLU ∘ LayerNorm

    Each member i has its own W and b. The LayerNorm has no parameters, and bounds Q on unseen actions.
    """

    def __init__(self, members: int, inputs: int, hidden: int) -> None:
        super().__init__()
        shapes = list(pairwise((inputs, hidden, hidden, 1)))
        self.weights = nn.ParameterList((2 * torch.rand(members, i, o) - 1) / i**0.5 for i, o in shapes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, o) for _, o in shapes)

    def forward(
        self, observed: torch.Tensor, action: torch.Tensor, members: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Q of shape (members, batch), from all the members or those with the indices `members`.

        `observed` is (batch, observed) and `action` is (batch, actions), both scaled to about -1..1. The
        action is the whole of it, base plus residual.
        """
        x = torch.cat([observed, action], dim=1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if members is not None:
                weight, bias = weight[members], bias[members]
            x = torch.baddbmm(bias, x.expand(len(weight), -1, -1), weight)
            if layer < len(self.weights) - 1:
                x = nn.functional.layer_norm(x, x.shape[-1:]).relu()
        return x[..., 0]
