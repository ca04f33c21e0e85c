"""Policies to and from the parts of a bundle."""

import msgspec
from torch import nn

from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.compact_vla import CompactVLA, VLAConfig
from robot_rl.policies.encoder import Encoder, EncoderConfig
from robot_rl.policies.layers import load_weights, weights_of
from robot_rl.policies.residual import Corrector, ResidualConfig, ResidualPolicy


def vla_bundle(vla: CompactVLA) -> Bundle:
    encoder = _part("keypoint_encoder", vla.encoder.config, vla.encoder)
    return Bundle(vla.spec, {"encoder": encoder, "vla": _part("compact_vla", vla.config, vla.head)})


def load_encoder(bundle: Bundle) -> Encoder:
    part, config = bundle.part("encoder", "keypoint_encoder", EncoderConfig)
    encoder = Encoder(bundle.spec, config)
    load_weights(encoder, part.weights)
    return encoder.eval()


def load_vla(bundle: Bundle) -> CompactVLA:
    part, config = bundle.part("vla", "compact_vla", VLAConfig)
    vla = CompactVLA(load_encoder(bundle), config, part.version)
    load_weights(vla.head, part.weights)
    return vla


def residual_part(policy: ResidualPolicy) -> Part:
    return _part("residual", policy.config, policy)


def load_corrector(bundle: Bundle, fresh: ResidualConfig) -> Corrector:
    """The bundle's encoder and residual. If it has no residual, a `fresh` one that changes nothing."""
    encoder = load_encoder(bundle)
    part, config = (
        bundle.part("residual", "residual", ResidualConfig) if "residual" in bundle.parts else (None, fresh)
    )
    policy = ResidualPolicy(bundle.spec, encoder.size, config)
    if part:
        load_weights(policy, part.weights)
    return Corrector(encoder, bundle.parts["encoder"].version, policy)


def _part(kind: str, config: object, module: nn.Module) -> Part:
    return Part(kind, msgspec.to_builtins(config), weights_of(module))
