"""Fresh heads on a shipped VLA's keypoints, so that policies can be compared that differ in nothing else."""

from pathlib import Path

import torch

from robot_rl.core.motion import MotionModel
from robot_rl.data.bundle import Bundle
from robot_rl.jobs.pretrain_bc import expert_episodes, pretraining_env, watched_steps
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.compact_vla.training import TrainableCompactVLA
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.imitation.batches import BatchSampler
from robot_rl.policies.imitation.trainer import Trainer
from robot_rl.policies.loading import load_compact, vla_bundle
from robot_rl.recipes.schema import Recipe


def train_heads(recipe: Recipe, heads: dict[Path, VLAConfig], steps: int) -> None:
    """Each on the same episodes of the expert, into its folder. Those that are there already are kept."""
    if not (heads := {folder: shape for folder, shape in heads.items() if not Bundle.exists(folder)}):
        return
    cells, shipped = pretraining_env(recipe), load_compact(recipe.load_bundle()).encoder
    data, motion = expert_episodes(recipe, cells), MotionModel(cells.spec, recipe.safety.workspace)
    for folder, shape in heads.items():
        torch.manual_seed(recipe.seed)
        encoder = KeypointEncoder(cells.spec, shipped.config)
        encoder.load_state_dict(shipped.state_dict())
        student = TrainableCompactVLA(vla := CompactVLA(encoder, shape), keep_keypoints=True)
        sampler = BatchSampler(data, motion, shape.trained_delay, student.ticks)
        # With one offset a frame gives fewer targets, so a batch gets more frames.
        batch_size = 64 if shape.trained_delay else 192
        trainer = Trainer(student, sampler, steps=steps, batch_size=batch_size, rate=2e-3, seed=recipe.seed)
        for _ in watched_steps(trainer, steps, folder.name, folder / "tensorboard"):
            pass
        vla_bundle(vla).save(folder)
