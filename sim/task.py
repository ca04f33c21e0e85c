"""What a simulated task provides. Everything here is the simulator's truth."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import mujoco
import numpy as np

from robot_rl.core.types import Array
from robot_rl.robots.franka import Controls


class Scene(Protocol):
    """An MjData, or these of its fields with a row for each of many worlds."""

    time: Any
    qpos: Array
    qvel: Array
    ctrl: Array
    userdata: Array
    mocap_pos: Array
    mocap_quat: Array
    xpos: Array
    xquat: Array
    sensordata: Array


class Task(Protocol):
    """A scene, its goal and a scripted expert. A `truth` is whatever the task's own `truth` returns.

    A robot runs one world and pretraining runs many, so `truth` and all after it index from the last axis.
    """

    controls: Controls
    objects: Sequence[str]
    """Free bodies, each with a geom of the same name, that take the world's mass and friction."""
    instructions: Sequence[str]
    """Every instruction that `reset` can give."""

    def build(self, spec: mujoco.MjSpec) -> None:
        """Add the scene to the robot's model."""

    def reset(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, spread: float
    ) -> tuple[str, Array]:
        """Lay out an episode, `spread` times as wide as usual. Returns its instruction and the tool's pose.

        The pose is a position, followed by a rotation vector if the `controls` can turn. Of the model, change
        only colours, friction and masses. What an episode must remember goes in `data.userdata`.
        """

    def truth(self, model: mujoco.MjModel, scene: Scene) -> Any:
        """A copy of what the methods below need to know of this moment."""

    def succeeded(self, truth: Any) -> Array: ...

    def blundered(self, truth: Any) -> Array:
        """Whether the robot has done what the instruction did not ask, which fails the episode."""

    def remaining(self, truth: Any) -> Array:
        """Roughly how many ticks the expert would still need."""

    def expert(self, truth: Any, state: Array) -> Array:
        """The expert's command, given the robot's state."""

    def hints(self, truth: Any) -> Array:
        """Numbers of about unit size that pretraining teaches the encoder to read from the frames."""


@runtime_checkable
class Moving(Protocol):
    """What a task adds if its scene moves by itself."""

    def advance(self, model: mujoco.MjModel, scene: Scene) -> None:
        """Called before each tick's physics. It may write `qpos` and `qvel`."""


def place_of(model: mujoco.MjModel, scene: Scene, body: str) -> Array:
    return scene.xpos[..., model.body(body).id, :].copy()


def length(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=-1)


def appended(vectors: Array, *numbers: Array | float) -> Array:
    """Each world's vector, followed by its `numbers`."""
    columns = [np.broadcast_to(number, vectors.shape[:-1])[..., None] for number in numbers]
    return np.concatenate([vectors, *columns], -1)


def either(condition: Array, these: Array, those: Array) -> Array:
    """A vector for each world."""
    return np.where(condition[..., None], these, those)
