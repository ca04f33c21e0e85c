"""The public Python names: the jobs, and what a robot, task, policy, reward or operator is made of."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.protocols import (
    Clock,
    Guarded,
    Measured,
    Policy,
    Posable,
    ResetGuard,
    Resting,
    RewardModel,
    Robot,
    Simulated,
    StateReward,
    Steered,
    Teleop,
)
from robot_rl.core.spec import ActionChannel, Camera, Orientation, RobotSpec, StateChannel
from robot_rl.core.types import LabelledEpisode, Observation, Query, TeleopInput, Timing
from robot_rl.hardware.cameras.reader import describe_cameras, open_cameras
from robot_rl.policies.parts import Wiring
from robot_rl.recipes.loader import load_recipe
from robot_rl.robots.franka import Controls

if TYPE_CHECKING:
    from robot_rl.jobs.deploy import deploy, open_deployment
    from robot_rl.jobs.eval import evaluate
    from robot_rl.jobs.finetune import finetune
    from robot_rl.jobs.posttrain import posttrain
    from robot_rl.jobs.pretrain import pretrain
    from robot_rl.jobs.train import train
    from robot_rl.jobs.train_offline import train_offline
    from robot_rl.runtime.deployed_policy import open_policy
    from robot_rl.runtime.deployment import EpisodeResult
    from robot_rl.sim.batched.worlds import Instructed, RendersOnDemand, Seen, Step, Worlds
    from robot_rl.sim.pick import Pick, PickTruth
    from robot_rl.sim.task import Task

_LATER = {
    "deploy": "robot_rl.jobs.deploy",
    "open_deployment": "robot_rl.jobs.deploy",
    "open_policy": "robot_rl.runtime.deployed_policy",
    "EpisodeResult": "robot_rl.runtime.deployment",
    "evaluate": "robot_rl.jobs.eval",
    "finetune": "robot_rl.jobs.finetune",
    "posttrain": "robot_rl.jobs.posttrain",
    "pretrain": "robot_rl.jobs.pretrain",
    "train": "robot_rl.jobs.train",
    "train_offline": "robot_rl.jobs.train_offline",
    "Instructed": "robot_rl.sim.batched.worlds",
    "RendersOnDemand": "robot_rl.sim.batched.worlds",
    "Seen": "robot_rl.sim.batched.worlds",
    "Step": "robot_rl.sim.batched.worlds",
    "Worlds": "robot_rl.sim.batched.worlds",
    "Pick": "robot_rl.sim.pick",
    "PickTruth": "robot_rl.sim.pick",
    "Task": "robot_rl.sim.task",
}
"""These are imported when first asked for, so that a robot's plug-in needs neither PyTorch nor MuJoCo."""

__all__ = [
    "ActionChannel",
    "Camera",
    "Clock",
    "Controls",
    "EpisodeResult",
    "Guarded",
    "InputError",
    "Instructed",
    "LabelledEpisode",
    "LinkError",
    "Measured",
    "Observation",
    "Orientation",
    "Pick",
    "PickTruth",
    "Policy",
    "Posable",
    "Query",
    "RendersOnDemand",
    "ResetGuard",
    "Resting",
    "RewardModel",
    "Robot",
    "RobotSpec",
    "Seen",
    "Simulated",
    "StateChannel",
    "StateReward",
    "Steered",
    "Step",
    "Task",
    "Teleop",
    "TeleopInput",
    "Timing",
    "Wiring",
    "Worlds",
    "deploy",
    "describe_cameras",
    "evaluate",
    "finetune",
    "load_recipe",
    "open_cameras",
    "open_deployment",
    "open_policy",
    "posttrain",
    "pretrain",
    "train",
    "train_offline",
]


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LATER[name]), name)
