"""Policies to and from the parts of a bundle."""

import msgspec
import numpy as np
from torch import nn

from robot_rl.core.channels import positions
from robot_rl.core.errors import needs_lerobot
from robot_rl.core.protocols import Policy
from robot_rl.core.spec import RobotSpec
from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.compact_vla import CompactVLA, VLAConfig
from robot_rl.policies.encoders.fitted import FittedConfig, FittedEncoder
from robot_rl.policies.encoders.keypoints import Encoder, EncoderConfig
from robot_rl.policies.encoders.resnet import ResNetConfig, ResNetEncoder, pretrained_resnet
from robot_rl.policies.fitted_corrector import RESIDUAL, FittedCorrector
from robot_rl.policies.layers import load_weights, weights_of
from robot_rl.policies.lerobot.checkpoint import KIND as LEROBOT
from robot_rl.policies.mlp_policy import MlpConfig, MlpPolicy, NoEncoder, centred
from robot_rl.policies.residual import Corrector, ResidualConfig, ResidualPolicy
from robot_rl.policies.whole import WholePolicy

MLP = "mlp"
FITTED = "fitted_encoder"
"""The name, and the kind, of the part that a run fits to its own frames."""
NO_ENCODER = Part("none", {}, {})


def vla_bundle(vla: CompactVLA) -> Bundle:
    encoder = _part("keypoint_encoder", vla.encoder.config, vla.encoder)
    return Bundle(vla.spec, {"encoder": encoder, "vla": _part("compact_vla", vla.config, vla.head)})


def mlp_bundle(policy: MlpPolicy) -> Bundle:
    return Bundle(policy.spec, {"encoder": NO_ENCODER, "vla": _part(MLP, policy.config, policy)})


def blank_bundle(spec: RobotSpec) -> Bundle:
    """Its policy keeps each position where it is, and gives any other action the middle of its range."""
    policy = MlpPolicy(spec, MlpConfig(*msgspec.structs.astuple(centred(spec))))
    wired, (weight, bias) = policy.wired, (p.data for p in policy.net[-1].parameters())
    for row in np.flatnonzero(positions(spec)):
        column = spec.state_index(spec.action[row].setpoint or spec.action[row].measured)
        weight[row, column] = wired.radius[column] / wired.scale[row]
        bias[row] = (wired.centre[column] - wired.rest[row]) / wired.scale[row]
    return mlp_bundle(policy)


def load_mlp(bundle: Bundle) -> MlpPolicy:
    part, config = bundle.part("vla", MLP, MlpConfig)
    policy = MlpPolicy(bundle.spec, config, part.version)
    load_weights(policy, part.weights)
    return policy


def load_whole(bundle: Bundle, fresh: ResidualConfig | None = None) -> WholePolicy:
    return WholePolicy(load_mlp(bundle), load_corrector(bundle, fresh or ResidualConfig()).policy)


def resnet_part(source: str, spec: RobotSpec) -> Part:
    encoder = pretrained_resnet(source, spec)
    return _part("resnet_encoder", encoder.config, encoder)


def load_encoder(bundle: Bundle) -> Encoder | ResNetEncoder | NoEncoder:
    if bundle.kind("encoder") == "none":
        return NoEncoder(bundle.spec)
    if bundle.kind("encoder") != "resnet_encoder":
        return _load_keypoints(bundle)
    part, config = bundle.part("encoder", "resnet_encoder", ResNetConfig)
    encoder = ResNetEncoder(bundle.spec, config)
    load_weights(encoder, part.weights)
    return encoder.eval()


def load_vla(bundle: Bundle, device: str = "auto", compile: bool = True) -> Policy:
    """The bundle's base policy, of any kind. The small ones are quickest as they are, on the CPU."""
    if bundle.kind("vla") == MLP:
        return load_mlp(bundle)
    if bundle.kind("vla") != LEROBOT:
        return load_compact(bundle)
    with needs_lerobot("this policy"):
        from robot_rl.policies.lerobot.policy import LeRobotPolicy
    return LeRobotPolicy(bundle, device, compile)


def load_compact(bundle: Bundle) -> CompactVLA:
    part, config = bundle.part("vla", "compact_vla", VLAConfig)
    vla = CompactVLA(_load_keypoints(bundle), config, part.version)
    load_weights(vla.head, part.weights)
    return vla


def residual_part(policy: ResidualPolicy) -> Part:
    return _part("residual", policy.config, policy)


def fitted_part(encoder: FittedEncoder) -> Part:
    return _part(FITTED, encoder.config, encoder)


def load_fitted(bundle: Bundle) -> FittedEncoder:
    part, config = bundle.part(FITTED, FITTED, FittedConfig)
    encoder = FittedEncoder(bundle.spec, config)
    load_weights(encoder, part.weights)
    return encoder


def load_corrector(bundle: Bundle, fresh: ResidualConfig) -> Corrector:
    """The bundle's encoder and residual. If it has no residual, a `fresh` one that changes nothing."""
    stored = "residual" in bundle.parts
    part, config = bundle.part("residual", "residual", ResidualConfig) if stored else (None, fresh)
    corrector: Corrector
    if FITTED in bundle.parts:
        fitted, config = load_fitted(bundle), config if stored else ResidualConfig(fresh.hidden, RESIDUAL)
        policy = ResidualPolicy(
            bundle.spec, fitted.size, config, fitted.summary_size + len(bundle.spec.action)
        )
        corrector = FittedCorrector(fitted, bundle.parts[FITTED].version, policy)
    else:
        encoder = load_encoder(bundle)
        policy = ResidualPolicy(bundle.spec, encoder.size, config)
        corrector = Corrector(encoder, bundle.parts["encoder"].version, policy)
    if part:
        load_weights(policy, part.weights)
    return corrector


def _load_keypoints(bundle: Bundle) -> Encoder:
    part, config = bundle.part("encoder", "keypoint_encoder", EncoderConfig)
    encoder = Encoder(bundle.spec, config)
    load_weights(encoder, part.weights)
    return encoder.eval()


def _part(kind: str, config: object, module: nn.Module) -> Part:
    return Part(kind, msgspec.to_builtins(config), weights_of(module))
