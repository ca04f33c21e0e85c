"""The recipe: one typed, frozen config that wires the parts. docs/recipes.md explains every key."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from robot_rl.actor.loop import ActorConfig
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.bounds import Count, Positive, PositiveCount, Share, Size, Weight
from robot_rl.core.errors import unknown
from robot_rl.core.plugins import construct
from robot_rl.data.bundle import Bundle
from robot_rl.learner.agent import LearnerConfig
from robot_rl.policies.residual import ResidualConfig

FORMAT = 1
SHIPPED = "shipped:"
_BUNDLES = Path(__file__).parent / "bundles"


class Plugin(msgspec.Struct, frozen=True):
    name: str = msgspec.field(name="class")
    options: dict[str, Any] = {}

    def __call__(self, *args: Any) -> Any:
        return construct(self.name, *args, options=self.options)


class DoneConfig(msgspec.Struct, frozen=True):
    threshold: Share = 0.8
    frames: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    state: dict[str, tuple[float, float]] = {}


class PracticeConfig(msgspec.Struct, frozen=True):
    demonstrations: PositiveCount = 5
    episodes: Count = 100
    refit_every: PositiveCount = 10
    shaping: Weight = 0.5
    evaluation_episodes: PositiveCount = 100
    video_episodes: Annotated[int, msgspec.Meta(ge=0, le=20)] = 4


class PretrainConfig(msgspec.Struct, frozen=True):
    episodes: Annotated[int, msgspec.Meta(ge=1, le=20_000)] = 2000
    steps: Annotated[int, msgspec.Meta(ge=20, le=10**9)] = 10_000
    batch_size: Size = 64
    learning_rate: Positive = 3e-3
    chunk: Annotated[int, msgspec.Meta(ge=1, le=100)] = 8
    max_delay: Annotated[int, msgspec.Meta(ge=0, le=32)] = 6


class Recipe(msgspec.Struct, frozen=True):
    bundle: str
    robot: Plugin
    teleop: Plugin
    policy: Plugin
    reward: Plugin
    format: int = FORMAT
    seed: Count = 0
    clock: Literal["realtime", "lockstep"] = "realtime"
    actor: ActorConfig = ActorConfig()
    safety: SafetyConfig = SafetyConfig()
    residual: ResidualConfig = ResidualConfig()
    learner: LearnerConfig = LearnerConfig()
    done: DoneConfig = DoneConfig()
    practice: PracticeConfig = PracticeConfig()
    pretrain: PretrainConfig = PretrainConfig()

    def load_bundle(self) -> Bundle:
        return find_bundle(self.bundle)


def find_bundle(source: str) -> Bundle:
    """`source` is a folder, or `shipped:` and a name."""
    if not source.startswith(SHIPPED):
        return Bundle.load(Path(source))
    name, shipped = source.removeprefix(SHIPPED), [path.name for path in _BUNDLES.iterdir()]
    if name not in shipped:
        raise unknown("shipped bundle", name, shipped)
    return Bundle.load(_BUNDLES / name)
