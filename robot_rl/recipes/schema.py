"""The recipe: one typed, frozen config that wires the parts. docs/recipes.md explains every key."""

import inspect
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from msgspec.structs import replace

from robot_rl.actor.config import ActorConfig
from robot_rl.actor.cropping import CamerasConfig, cropped_spec
from robot_rl.actor.curriculum import HelpConfig
from robot_rl.actor.safety import SafetyConfig
from robot_rl.actor.unattended import UnattendedConfig
from robot_rl.console.state import ConsoleConfig
from robot_rl.core.bounds import Count, Positive, PositiveCount, Share, Size, Weight
from robot_rl.core.errors import InputError, unknown
from robot_rl.core.plugins import construct, load_class
from robot_rl.core.protocols import Policy
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.data.bundle import Bundle, FolderPart, Part
from robot_rl.policies.fast_path.resnet import RESNET, resnet_part
from robot_rl.policies.imitation.config import FinetuneConfig
from robot_rl.policies.lerobot.checkpoint import Names, is_checkpoint, lerobot_part
from robot_rl.policies.parts import FITTED, NO_ENCODER, ResidualConfig, blank_bundle
from robot_rl.reporting.config import LogConfig
from robot_rl.rl.config import EncoderConfig, LearnerConfig, PosttrainConfig
from robot_rl.sim.batched.config import AdaptConfig, PpoConfig
from robot_rl.transport.config import LinkConfig

FORMAT = 1
SHIPPED, BLANK = "shipped:", "blank:"
BUNDLES_POLICY = "robot_rl.policies.loading:load_vla"
_BUNDLES = Path(__file__).parent / "bundles"
AUTO_KEYS = (
    *("actor.max_ticks", "actor.exploration", "residual.scale", "done.frames", "practice.refit_every"),
    *("learner.gamma", "learner.return_steps", "learner.updates_per_tick", "learner.warm_up_updates"),
    *("learner.policy_rate", "learner.cloning", "learner.self_imitation", "learner.restraint"),
    *("learner.input_noise", "learner.target_noise", "practice.shaping", "finetune.steps", "lerobot.encoder"),
)
"""A run works these out unless they are given, and a resumed one keeps those that it was given. Their
fields' defaults hold where it has nothing to go by."""


class Plugin(msgspec.Struct, frozen=True):
    """A class that a recipe names by its path, with its options. Calling this builds and checks it."""

    name: str = msgspec.field(name="class")
    options: dict[str, Any] = {}
    members: ClassVar[tuple[str, ...]] = ()
    """What it must have."""

    def __call__(self, *args: Any) -> Any:
        made = construct(self.name, *args, options=self.options)
        if missing := [member for member in self.members if not hasattr(made, member)]:
            raise InputError(f"{self.name} has no {' and no '.join(missing)}; see docs/extending.md")
        return made

    def on_device(self, device: str) -> Self:
        """With `device` as an option, if its class has one of that name and the recipe does not set it.

        Under `auto`, each class keeps its own default.
        """
        if device == "auto" or "device" not in inspect.signature(load_class(self.name)).parameters:
            return self
        return replace(self, options={"device": device} | self.options)


class RobotPlugin(Plugin, frozen=True):
    """The recipe's `[robot]` section, whose class must implement `Robot`."""

    members = "spec", "reset", "observe", "command", "close"


class TeleopPlugin(Plugin, frozen=True):
    """The recipe's `[teleop]` section, whose class must implement `Teleop`."""

    members = "begin", "poll", "verdict", "close"


class PolicyPlugin(Plugin, frozen=True):
    """The recipe's `[policy]` section, which must build a `Policy`."""

    members = "spec", "version", "timing", "predict"

    @property
    def remote(self) -> bool:
        """Whether it is the client of a policy server, and so needs no PyTorch but waits for the network."""
        return self.name.startswith("robot_rl.policies.remote.")


class DoneConfig(msgspec.Struct, frozen=True):
    """The recipe's `[done]` section: when the success classifier is believed, and may end an episode."""

    threshold: Share = 0.8
    frames: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    record: Annotated[int, msgspec.Meta(ge=0, le=100)] = 5
    state: dict[str, tuple[float, float]] = {}


class PracticeConfig(msgspec.Struct, frozen=True):
    """The recipe's `[practice]` section: how many episodes of each kind online RL runs."""

    demonstrations: Count = 5
    episodes: Count = 100
    refit_every: PositiveCount = 10
    test_every: Count = 10
    shaping: Weight = 0.0
    evaluation_episodes: PositiveCount = 50
    video_episodes: Annotated[int, msgspec.Meta(ge=0, le=20)] = 4


class PretrainConfig(msgspec.Struct, frozen=True):
    """The recipe's `[pretrain]` section: how a starting policy is trained in simulation."""

    episodes: Annotated[int, msgspec.Meta(ge=1, le=20_000)] = 2000
    steps: Annotated[int, msgspec.Meta(ge=20, le=10**9)] = 10_000
    batch_size: Size = 64
    learning_rate: Positive = 3e-3
    chunk: Annotated[int, msgspec.Meta(ge=1, le=100)] = 8
    max_delay: Annotated[int, msgspec.Meta(ge=0, le=32)] = 6
    knows_lead: bool = False
    flow: bool = False
    algorithm: Literal["ppo", "off-policy"] = "ppo"
    backend: Literal["auto", "mujoco", "warp", "warp-cpu"] = "auto"
    worlds: Annotated[int, msgspec.Meta(ge=0, le=65_536)] = 0
    updates: PositiveCount = 4


class LeRobotConfig(Names, frozen=True):
    """The recipe's `[lerobot]` section: a checkpoint's channel names, and the residual's encoder."""

    encoder: str = RESNET


class ServeConfig(msgspec.Struct, frozen=True):
    """The recipe's `[serve]` section: how many requests the inference worker answers in one batch."""

    max_batch: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 16


class Recipe(msgspec.Struct, frozen=True):
    """Every setting of a job, from the robot's class to the learner's rates, with a field a section."""

    robot: RobotPlugin
    teleop: TeleopPlugin
    policy: PolicyPlugin
    reward: Plugin
    bundle: str = ""
    format: int = FORMAT
    seed: Count = 0
    clock: Literal["realtime", "lockstep"] = "realtime"
    device: str = "auto"
    actor: ActorConfig = ActorConfig()
    safety: SafetyConfig = SafetyConfig()
    encoder: EncoderConfig = EncoderConfig()
    residual: ResidualConfig = ResidualConfig()
    learner: LearnerConfig = LearnerConfig()
    done: DoneConfig = DoneConfig()
    practice: PracticeConfig = PracticeConfig()
    unattended: UnattendedConfig = UnattendedConfig()
    pretrain: PretrainConfig = PretrainConfig()
    posttrain: PosttrainConfig = PosttrainConfig()
    worlds: Plugin = msgspec.field(default_factory=lambda: Plugin(""))
    ppo: PpoConfig = PpoConfig()
    adapt: AdaptConfig = AdaptConfig()
    finetune: FinetuneConfig = FinetuneConfig()
    lerobot: LeRobotConfig = LeRobotConfig()
    serve: ServeConfig = ServeConfig()
    link: LinkConfig = LinkConfig()
    cameras: CamerasConfig = CamerasConfig()
    console: ConsoleConfig = ConsoleConfig()
    help: HelpConfig = HelpConfig()
    log: LogConfig = LogConfig()
    auto: tuple[str, ...] = ()
    """Those of `AUTO_KEYS` that were not given. This is no key itself."""

    def leaves(self, key: str) -> bool:
        """Whether `key` is left for the run to work out."""
        section, name = key.split(".")
        return key in self.auto and attrgetter(key)(self) == getattr(type(getattr(self, section))(), name)

    def filled(self, values: Mapping[str, Any]) -> "Recipe":
        """With these `values` for the keys that it leaves."""
        recipe = self
        for key in filter(self.leaves, values):
            section, name = key.split(".")
            changed = {section: replace(getattr(recipe, section), **{name: values[key]})}
            recipe = replace(recipe, auto=tuple(other for other in recipe.auto if other != key), **changed)
        return recipe

    def fits_encoder(self, bundle: Bundle) -> bool:
        """Whether a run from `bundle` fits an encoder to its own frames."""
        asked, trained = self.encoder.fit, "residual" in bundle.parts
        possible = (
            bool(bundle.spec.cameras and self.practice.demonstrations) and not self.learner.reuse_features
        )
        if asked is True and not possible:
            raise InputError("encoder.fit needs a camera, a demonstration and learner.reuse_features = false")
        if trained and asked not in ("auto", FITTED in bundle.parts):
            raise InputError("the bundle's residual can only read its own encoder; leave out encoder.fit")
        if trained or asked != "auto":
            return FITTED in bundle.parts if trained else bool(asked)
        return possible and self.leaves("lerobot.encoder") and not self.bundle.startswith(SHIPPED)

    @property
    def attended(self) -> bool:
        """Whether the operator is a person."""
        return getattr(load_class(self.teleop.name), "attended", False)

    @property
    def base_policy(self) -> str:
        """The bundle or, without one, a `policy.class` that needs none. Empty if there is neither."""
        return self.bundle or ("" if self.policy.name == BUNDLES_POLICY else self.policy.name)

    def load_policy(self, bundle: Bundle) -> Policy:
        """The bundle's own policy runs on the recipe's `device`, unless its options name another."""
        if self.policy.name != BUNDLES_POLICY:
            return self.policy(bundle)
        if "vla" not in bundle.parts:
            raise InputError(
                f"{self.bundle} holds no base policy; give the [policy] that it was trained with"
            )
        return self.policy.on_device(self.device)(bundle)

    def load_bundle(self, spec: RobotSpec | None = None) -> Bundle:
        """A LeRobot checkpoint becomes a bundle for the recipe's robot, with an encoder for the fast path.

        A `policy.class` with no bundle gets one that holds only that encoder. A `spec` stands
        for the robot's own.
        """
        if not self.base_policy:
            raise InputError(
                "the recipe names no bundle; give --bundle, or make one with `robot-rl train` or `finetune`"
            )
        if not self.bundle:
            spec = spec or self.describe_robot()
            return Bundle(spec, {"encoder": self._encoder(spec) if spec.cameras else NO_ENCODER})
        if self.bundle == BLANK:
            blank = blank_bundle(spec := spec or self.describe_robot())
            return Bundle(spec, {**blank.parts, "encoder": self._encoder(spec)}) if spec.cameras else blank
        if not is_checkpoint(self.bundle):
            return find_bundle(self.bundle)
        config, spec = self.lerobot, spec or self.describe_robot()
        vla = lerobot_part(self.bundle, Names(config.cameras, config.state, config.action))
        return Bundle(spec, {"encoder": self._encoder(spec), "vla": vla})

    def _encoder(self, spec: RobotSpec) -> Part | FolderPart:
        source = self.lerobot.encoder
        if self.leaves("lerobot.encoder") and self.fits_encoder(Bundle(spec, {})):
            return NO_ENCODER
        if not (source.startswith(SHIPPED) or Bundle.exists(Path(source))):
            return resnet_part(source, spec)
        donor = find_bundle(source)
        require_match(donor.spec, spec, "lerobot.encoder")
        donor.kind("encoder")
        return donor.parts["encoder"]

    def describe_robot(self) -> RobotSpec:
        if not hasattr(load_class(self.robot.name), "describe"):
            raise InputError(
                f"{self.base_policy or 'a LeRobot dataset'} does not state its robot, so {self.robot.name} "
                "needs a static method describe(**options) that returns its RobotSpec"
            )
        spec = construct(f"{self.robot.name}.describe", options=self.robot.options)
        return cropped_spec(spec, self.cameras.crops, self.cameras.names)


def find_bundle(source: str) -> Bundle:
    """`source` is a folder, or `shipped:` and a name."""
    if not source.startswith(SHIPPED):
        return Bundle.load(Path(source))
    name, shipped = source.removeprefix(SHIPPED), [path.name for path in _BUNDLES.iterdir()]
    if name not in shipped:
        raise unknown("shipped bundle", name, shipped)
    return Bundle.load(_BUNDLES / name)
