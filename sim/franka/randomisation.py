"""The randomised pretraining world, and the twin that lies outside its range."""

from dataclasses import dataclass, fields

import numpy as np

type Vector = tuple[float, float, float]


@dataclass(frozen=True)
class World:
    """What differs between one copy of a simulated scene and another."""

    wrist_shift: Vector
    """Metres from the drawn mount, in the hand's frame."""
    wrist_turn: Vector
    """A rotation vector in degrees, in the camera's frame."""
    front_shift: Vector
    """Metres, in the base frame."""
    front_turn: Vector
    lag: float
    """The time constant of the arm's servos, in seconds."""
    gripper_lag: float
    friction: float
    mass: float
    """Of each object, in kilograms."""
    spread: float
    """How widely the objects are strewn, as a multiple of the task's own area."""
    light: Vector
    """The lamp's red, green and blue."""
    light_slant: tuple[float, float]
    table: Vector


PRETRAINING_LOW = World(
    wrist_shift=(-0.002, -0.002, -0.002),
    wrist_turn=(-1.0, -1.0, -1.0),
    front_shift=(-0.01, -0.01, -0.01),
    front_turn=(-1.0, -1.0, -1.0),
    lag=0.02,
    gripper_lag=0.1,
    friction=0.9,
    mass=0.03,
    spread=1.0,
    light=(0.45, 0.45, 0.45),
    light_slant=(-0.5, -0.5),
    table=(0.35, 0.35, 0.35),
)
PRETRAINING_HIGH = World(
    wrist_shift=(0.002, 0.002, 0.002),
    wrist_turn=(1.0, 1.0, 1.0),
    front_shift=(0.01, 0.01, 0.01),
    front_turn=(1.0, 1.0, 1.0),
    lag=0.04,
    gripper_lag=0.1,
    friction=1.3,
    mass=0.08,
    spread=1.0,
    light=(0.7, 0.7, 0.7),
    light_slant=(0.5, 0.5),
    table=(0.55, 0.55, 0.55),
)
TWIN = World(
    wrist_shift=(0.01, 0.01, 0.0),
    wrist_turn=(3.0, -3.0, 45.0),
    front_shift=(0.02, -0.025, 0.015),
    front_turn=(-1.5, 2.0, 2.0),
    lag=0.15,
    gripper_lag=0.35,
    friction=0.7,
    mass=0.12,
    spread=1.2,
    light=(0.75, 0.72, 0.6),
    light_slant=(0.6, -0.6),
    table=(0.58, 0.52, 0.45),
)


def draw_pretraining_world(rng: np.random.Generator) -> World:
    names = [field.name for field in fields(World)]
    return World(**{n: rng.uniform(getattr(PRETRAINING_LOW, n), getattr(PRETRAINING_HIGH, n)) for n in names})
