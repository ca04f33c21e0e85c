"""The public Python names: the jobs, and what a robot, task, policy, reward or operator is made of."""

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.franka import Controls
from robot_rl.core.protocols import (
    Clock,
    Guarded,
    Measured,
    Policy,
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
from robot_rl.hardware.cameras import describe_cameras, open_cameras
from robot_rl.policies.mlp_policy import Wiring
from robot_rl.recipes.evaluation import evaluate
from robot_rl.recipes.finetuning import finetune
from robot_rl.recipes.reading import load_recipe
from robot_rl.recipes.starting import pretrain
from robot_rl.recipes.training import train
from robot_rl.sim.batched.worlds import Seen, Step, Worlds
from robot_rl.sim.pick import Pick, PickTruth
from robot_rl.sim.task import Task

__all__ = [
    "ActionChannel",
    "Camera",
    "Clock",
    "Controls",
    "Guarded",
    "InputError",
    "LabelledEpisode",
    "LinkError",
    "Measured",
    "Observation",
    "Orientation",
    "Pick",
    "PickTruth",
    "Policy",
    "Query",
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
    "describe_cameras",
    "evaluate",
    "finetune",
    "load_recipe",
    "open_cameras",
    "pretrain",
    "train",
]
