"""Large reward models, as the command line names them: `vlm:MODEL` or `lerobot:MODEL`."""

from robot_rl.core.errors import InputError
from robot_rl.core.plugins import construct
from robot_rl.core.protocols import RewardModel
from robot_rl.core.spec import RobotSpec
from robot_rl.data.bundle import Bundle

_CLASSES = {
    "vlm:": "robot_rl.reward_models.vlm:PromptedVLM",
    "lerobot:": "robot_rl.reward_models.lerobot_reward:LeRobotReward",
}


def is_large(name: str) -> bool:
    return name.startswith(tuple(_CLASSES))


def open_large(name: str, spec: RobotSpec) -> RewardModel:
    if not is_large(name):
        raise InputError(f"a large reward model is named vlm:MODEL or lerobot:MODEL, not {name!r}")
    kind, _, model = name.partition(":")
    return construct(_CLASSES[f"{kind}:"], Bundle(spec, {}), options={"model": model})
