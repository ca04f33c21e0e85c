"""Fresh heads on a shipped VLA's keypoints, so that policies can be compared that differ in nothing else."""

from pathlib import Path

import torch

from robot_rl.core.motion import MotionModel
from robot_rl.data.bundle import Bundle
from robot_rl.policies.compact_student import CompactStudent
from robot_rl.policies.compact_vla import CompactVLA, VLAConfig
from robot_rl.policies.encoders.keypoints import Encoder
from robot_rl.policies.imitation import Trainer
from robot_rl.policies.lessons import Lessons
from robot_rl.policies.loading import load_compact, vla_bundle
from robot_rl.recipes.config import Recipe
from robot_rl.recipes.pretraining import expert_episodes, pretraining_cells, watched_steps


def train_heads(recipe: Recipe, heads: dict[Path, VLAConfig], steps: int) -> None:
    """Each on the same episodes of the expert, into its folder. Those that are there already are kept."""
    if not (heads := {folder: shape for folder, shape in heads.items() if not Bundle.exists(folder)}):
        return
    cells, shipped = pretraining_cells(recipe), load_compact(recipe.load_bundle()).encoder
    data, motion = expert_episodes(recipe, cells), MotionModel(cells.spec, recipe.safety.workspace)
    for folder, shape in heads.items():
        torch.manual_seed(recipe.seed)
        encoder = Encoder(cells.spec, shipped.config)
        encoder.load_state_dict(shipped.state_dict())
        student = CompactStudent(vla := CompactVLA(encoder, shape), keep_keypoints=True)
        lessons = Lessons(data, motion, shape.trained_delay, student.ticks)
        # With one offset a frame gives fewer targets, so a batch gets more frames.
        batch_size = 64 if shape.trained_delay else 192
        trainer = Trainer(student, lessons, steps=steps, batch_size=batch_size, rate=2e-3, seed=recipe.seed)
        for _ in watched_steps(trainer, steps, folder.name, folder / "tensorboard"):
            pass
        vla_bundle(vla).save(folder)
