"""Policies as PyTorch networks, to and from the parts of a bundle."""

import msgspec
import torch
from torch import nn

from robot_rl.core.errors import needs_lerobot
from robot_rl.core.protocols import Policy
from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.devices import CPU, Device
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.fast_path.encoders import load_fitted_encoder
from robot_rl.policies.layers import load_weights, weights_of
from robot_rl.policies.lerobot.checkpoint import KIND as LEROBOT
from robot_rl.policies.mlp_policy import MlpPolicy
from robot_rl.policies.parts import (
    COMPACT,
    FITTED,
    KEYPOINTS,
    MLP,
    NO_ENCODER,
    FittedConfig,
    MlpConfig,
    ResidualConfig,
    stored_keypoints,
)
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.policies.whole import WholePolicy


def vla_bundle(vla: CompactVLA) -> Bundle:
    shape = msgspec.to_builtins(vla.encoder.config)
    if not vla.encoder.config.shrinks_to(vla.spec):
        del shape["pixels"]
    encoder = Part(KEYPOINTS, shape, weights_of(vla.encoder))
    return Bundle(vla.spec, {"encoder": encoder, "vla": _part(COMPACT, vla.config, vla.head)})


def mlp_bundle(policy: MlpPolicy) -> Bundle:
    return Bundle(policy.spec, {"encoder": NO_ENCODER, "vla": _part(MLP, policy.config, policy)})


def load_mlp(bundle: Bundle) -> MlpPolicy:
    part, config = bundle.part("vla", MLP, MlpConfig)
    policy = MlpPolicy(bundle.spec, config, part.version)
    load_weights(policy, part.weights)
    return policy


def load_whole(bundle: Bundle, fresh: ResidualConfig | None = None) -> WholePolicy:
    return WholePolicy(load_mlp(bundle), load_residual(bundle, fresh or ResidualConfig()))


def load_vla(bundle: Bundle, device: str = "auto", compile: bool = False) -> Policy:
    """The bundle's base policy, of any kind. An MLP runs inside the tick, so it stays on the CPU."""
    if bundle.kind("vla") == MLP:
        return load_mlp(bundle)
    if bundle.kind("vla") != LEROBOT:
        vla = load_compact(bundle).to(where := Device.named(device).where)
        if where != CPU:
            vla.warm_up()
        return vla
    with needs_lerobot("this policy"):
        from robot_rl.policies.lerobot.policy import LeRobotPolicy
    return LeRobotPolicy(bundle, device, compile)


def load_compact(bundle: Bundle) -> CompactVLA:
    part, config = bundle.part("vla", COMPACT, VLAConfig)
    vla = CompactVLA(_load_keypoints(bundle), config, part.version)
    load_weights(vla.head, part.weights)
    return vla


def residual_part(policy: ResidualPolicy) -> Part:
    return _part("residual", policy.config, policy)


def load_residual(bundle: Bundle, fresh: ResidualConfig) -> ResidualPolicy:
    """The residual of `load_controller`, to be trained."""
    shape = load_controller(bundle, fresh).policy
    policy = ResidualPolicy(shape.config, shape.inputs, shape.actions)
    if "residual" in bundle.parts:
        load_weights(policy, bundle.part("residual", "residual", dict)[0].weights)
    return policy


def fitted_part(encoder: FittedEncoder) -> Part:
    units = {name: array.copy() for name, array in encoder.units.arrays().items()}
    return Part(FITTED, msgspec.to_builtins(encoder.config), weights_of(encoder) | units)


def load_fitted(bundle: Bundle, device: torch.device = CPU) -> FittedEncoder:
    part, config = bundle.part(FITTED, FITTED, FittedConfig)
    encoder = FittedEncoder(bundle.spec, config)
    encoder.units = load_fitted_encoder(bundle).units
    load_weights(encoder, {name: part.weights[name] for name in part.weights.keys() - encoder.units.arrays()})
    return encoder.to(device)


def _load_keypoints(bundle: Bundle) -> KeypointEncoder:
    part, config = stored_keypoints(bundle)
    encoder = KeypointEncoder(bundle.spec, config)
    load_weights(encoder, part.weights)
    return encoder.eval()


def _part(kind: str, config: object, module: nn.Module) -> Part:
    return Part(kind, msgspec.to_builtins(config), weights_of(module))
