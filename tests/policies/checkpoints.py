"""Small LeRobot checkpoints for any robot, written with LeRobot's API alone.

Each maker takes `stats` (None for a checkpoint without) and any field of the policy's config.
"""

import importlib
import json
import shutil
from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors
from safetensors.torch import load_file, save_file
from transformers import CONFIG_MAPPING
from transformers.initialization import no_init_weights

SMOLVLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
STATE, ACTION, IMAGES = "observation.state", "action", "observation.images."


def statistics(spec):
    """As if the data filled each channel's range."""

    def filling(low, high):
        low, high = torch.tensor(np.float32(low)), torch.tensor(np.float32(high))
        middle, spread = (low + high) / 2, (high - low) / 4
        return {"mean": middle, "std": spread, "min": low, "max": high, "q01": low, "q99": high}

    channels = {STATE: spec.state, ACTION: spec.action}
    found = {key: filling([c.low for c in some], [c.high for c in some]) for key, some in channels.items()}
    return found | {IMAGES + c.name: filling(np.zeros((3, 1, 1)), np.ones((3, 1, 1))) for c in spec.cameras}


def checkpoint(kind, folder, spec, stats=statistics, **fields):
    cameras = {
        IMAGES + c.name: PolicyFeature(FeatureType.VISUAL, (3, c.height, c.width)) for c in spec.cameras
    }
    features = {
        "input_features": {STATE: PolicyFeature(FeatureType.STATE, (len(spec.state),)), **cameras},
        "output_features": {ACTION: PolicyFeature(FeatureType.ACTION, (len(spec.action),))},
    }
    config = make_policy_config(kind, device="cpu", **features | fields)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        get_policy_class(kind)(config).save_pretrained(folder)
    for pipeline in make_pre_post_processors(config, dataset_stats=stats(spec) if stats else None):
        pipeline.save_pretrained(folder)
    return folder


def act_checkpoint(folder, spec, **fields):
    small = {
        "chunk_size": 8,
        "n_action_steps": 6,
        "dim_model": 32,
        "n_heads": 2,
        "dim_feedforward": 64,
        "n_encoder_layers": 1,
        "n_vae_encoder_layers": 1,
        "latent_dim": 4,
        "pretrained_backbone_weights": None,
    }
    return checkpoint("act", folder, spec, **small | fields)


def diffusion_checkpoint(folder, spec, **fields):
    small = {
        "n_obs_steps": 2,
        "horizon": 8,
        "n_action_steps": 6,
        "down_dims": (16, 32),
        "diffusion_step_embed_dim": 16,
        "spatial_softmax_num_keypoints": 4,
        "noise_scheduler_type": "DDIM",
        "num_inference_steps": 3,
        "use_group_norm": True,
        "use_separate_rgb_encoder_per_camera": False,
        "pretrained_backbone_weights": None,
    }
    return checkpoint("diffusion", folder, spec, **small | fields)


def smolvla_checkpoint(folder, spec, **fields):
    """The pretrained vision tower and first two language layers, under a new action expert."""
    small = {
        "vlm_model_name": SMOLVLM,
        "load_vlm_weights": True,
        "num_vlm_layers": 2,
        "expert_width_multiplier": 0.25,
        "resize_imgs_with_padding": (64, 64),
        "chunk_size": 8,
        "n_action_steps": 6,
        "num_steps": 4,
    }
    return checkpoint("smolvla", folder, spec, **small | fields)


def pi_checkpoint(folder, spec, kind="pi05", **fields):
    """Make it and load it under `tiny_pi`."""
    small = {"image_resolution": (28, 28), "chunk_size": 8, "n_action_steps": 6, "num_inference_steps": 4}
    processors = importlib.import_module(f"lerobot.policies.{kind}.processor_{kind}")
    step = processors.TokenizerProcessorStep

    def ungated(**options):
        return step(**options | {"tokenizer_name": SMOLVLM})

    with mock.patch.object(processors, "TokenizerProcessorStep", ungated):
        return checkpoint(kind, folder, spec, **small | {"tokenizer_max_length": 40} | fields)


@contextmanager
def tiny_pi(kind="pi05"):
    """LeRobot writes the sizes of pi0 and pi0.5 into its code, not into their configs."""
    model = importlib.import_module(f"lerobot.policies.{kind}.modeling_{kind}")
    gemma = model.GemmaConfig(width=16, depth=2, mlp_dim=32, num_heads=8, num_kv_heads=1, head_dim=4)
    paligemma = model.PaliGemmaForConditionalGenerationWithPiGemma

    def shrunk(config):
        config.vision_config = CONFIG_MAPPING["siglip_vision_model"](
            hidden_size=16,
            intermediate_size=32,
            num_hidden_layers=1,
            num_attention_heads=2,
            patch_size=14,
            image_size=config.vision_config.image_size,
            projection_dim=gemma.width,
            vision_use_head=False,
        )
        return paligemma(config=config)

    with mock.patch.multiple(
        model, get_gemma_config=lambda _: gemma, PaliGemmaForConditionalGenerationWithPiGemma=shrunk
    ):
        yield


def edit_json(path, change):
    table = json.loads(path.read_text())
    change(table)
    path.write_text(json.dumps(table))


def variant(original, folder):
    """A copy to spoil. The weights are linked, so replace that file instead of writing to it."""
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("model.safetensors"))
    (folder / "model.safetensors").symlink_to(original / "model.safetensors")
    return folder


def edit_tensors(path, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors)
    path.unlink()
    save_file(tensors, path)


def opened_by_lerobot(folder):
    """The policy and its two processors, in float32."""
    config = PreTrainedConfig.from_pretrained(folder)
    with no_init_weights():
        policy = get_policy_class(config.type).from_pretrained(folder, config=config, strict=True)
    return policy.float().eval(), *make_pre_post_processors(config, str(folder))
