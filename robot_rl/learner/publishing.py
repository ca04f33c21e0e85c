"""The weights that actors get: a residual, and the fitted encoder that it has been trained on."""

import numpy as np
import safetensors.numpy
from msgspec import to_builtins

from robot_rl.learner.checkpointer import Checkpointer
from robot_rl.learner.encoder_fitter import EncoderFitter
from robot_rl.policies.layers import weights_of
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.transport.messages import EncoderWeights, Weights


class Publisher:
    """Serialises the newest residual for the actors, or the one before while a new encoder settles."""

    def __init__(
        self, policy: ResidualPolicy, fitter: EncoderFitter | None, checkpointer: Checkpointer
    ) -> None:
        self._policy, self._fitter, self._checkpointer = policy, fitter, checkpointer
        self.held: tuple[Weights, str] | None = None
        """What actors get until the residual has settled on a new encoder, and that encoder's version."""

    @property
    def version(self) -> int:
        return self.held[0].version if self.held else self._policy.version

    @property
    def encoder(self) -> str:
        """The version of the fitted encoder in `weights`, if they have one."""
        if self.held:
            return self.held[1]
        return self._fitter.part.version if self._fitter and self._fitter.encoder.fits else ""

    @property
    def rollbacks(self) -> int:
        return self._checkpointer.rollbacks

    def weights(self) -> Weights:
        """Always finite. Until the encoder's first fit, no residual can read it, and they are empty."""
        if self.held:
            return self.held[0]
        if self._fitter and not self.encoder:
            return Weights(0, b"")
        if not all(np.isfinite(array).all() for array in weights_of(self._policy).values()):
            self._checkpointer.roll_back("an update left weights that are not finite")
        part = self._fitter.part if self._fitter else None
        encoder = (
            EncoderWeights(part.config, to_builtins(self._policy.config), part.content) if part else None
        )
        return Weights(self.version, safetensors.numpy.save(weights_of(self._policy)), encoder)
