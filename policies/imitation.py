"""Imitation training of the compact VLA, with VLASH's offset augmentation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array
from robot_rl.policies.compact_vla import CompactVLA


@dataclass(frozen=True)
class Demonstrations:
    """Ticks of whole episodes, end to end. Every field has one row a tick."""

    frames: Array
    instructions: list[str]
    states: Array
    labels: Array
    """What the expert asked for."""
    executed: Array
    """What was sent: the label with noise, so that the data holds recoveries."""
    disturbed: Array
    """Whether `executed` strayed so far that later labels could not have been foreseen."""
    hints: Array
    episodes: Array


def offset_targets(data: Demonstrations, motion: MotionModel, delay: int, chunk: int) -> tuple[Array, ...]:
    """For each tick and offset 0..`delay`: the rolled-forward state, the chunk from there, and its mask.

    The state comes from the estimator that the actor uses, never from the recorded future.
    """
    ticks = np.arange(len(data.states))
    last = ticks[-1]
    futures = [data.states]
    for offset in range(delay):
        futures.append(motion.step(futures[-1], data.executed[np.minimum(ticks + offset, last)]))
    wanted = ticks[:, None, None] + np.arange(delay + 1)[:, None] + np.arange(chunk)
    index = np.minimum(wanted, last)
    in_episode = (wanted <= last) & (data.episodes[index] == data.episodes[:, None, None])
    disturbed = data.disturbed[index]
    foreseeable = disturbed.cumsum(axis=2) == disturbed
    return np.stack(futures, axis=1), data.labels[index], in_episode & foreseeable


def imitate(
    vla: CompactVLA,
    data: Demonstrations,
    motion: MotionModel,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    on_step: Callable[[int, dict[str, float]], None],
) -> None:
    """Train in place. Each frame is encoded once and shared by all of its offsets."""
    futures, chunks, valid = offset_targets(data, motion, vla.config.trained_delay, vla.config.chunk)
    states = vla.state_input(np.broadcast_to(data.states[:, None], futures.shape), futures)
    targets, mask = torch.from_numpy(vla.scaling.action(chunks)), torch.from_numpy(valid)
    frames, hints = torch.from_numpy(data.frames), torch.from_numpy(data.hints)
    bags = vla.encoder.bag_of_words(data.instructions)

    vla.encoder.train()
    parameters = [*vla.encoder.parameters(), *vla.head.parameters()]
    optimiser = torch.optim.AdamW(parameters, learning_rate, weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        rows = torch.randint(len(frames), (batch_size,))
        features = vla.encoder(frames[rows], bags[rows])
        predicted = vla.decode(features[:, None], states[rows])
        action_loss = (predicted - targets[rows]).abs().mean(dim=3)[mask[rows]].mean()
        hint_loss = (features[:, : hints.shape[1]] - hints[rows]).abs().mean()
        optimiser.zero_grad()
        (action_loss + hint_loss).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        schedule.step()
        on_step(step + 1, {"action_loss": action_loss.item(), "hint_loss": hint_loss.item()})
    vla.encoder.eval()
