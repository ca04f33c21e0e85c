"""Policies to and from the parts of a bundle."""

import msgspec
from torch import nn

from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.compact_vla import CompactVLA, VLAConfig
from robot_rl.policies.encoder import Encoder, EncoderConfig
from robot_rl.policies.layers import load_weights, weights_of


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


def _part(kind: str, config: msgspec.Struct, module: nn.Module) -> Part:
    return Part(kind, msgspec.to_builtins(config), weights_of(module))
