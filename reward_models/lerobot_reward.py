"""LeRobot's reward models, run through its own classes and processors."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.torch import load_model

from robot_rl.core.errors import needs_lerobot
from robot_rl.core.protocols import Embedder
from robot_rl.core.types import Array, Images
from robot_rl.data.bundle import Bundle
from robot_rl.policies.devices import Device
from robot_rl.reward_models.training.calibration import Calibrated
from robot_rl.reward_models.vlm import as_text, chosen_cameras, loading

_DESCRIPTION = ["*.json", "*.jinja", "*.txt"]
_WEIGHTS = [*_DESCRIPTION, "*.safetensors"]
_IGNORED = ("trust_remote_code", "reward_output", "success_threshold")
"""Of a config. LeRobot 0.6 wrote the last two, and 0.7 refuses a checkpoint that has them."""
_CLIP = 16
"""Frames shown to a video model whose checkpoint sets no limit."""


class LeRobotReward(Calibrated):
    """A `RewardModel` from a Robometer, TOPReward or reward classifier checkpoint, by hub id or folder.

    `cameras` has one of the robot's for each image that the checkpoint takes, in its order. By default
    they are matched by name, and a video model that names none of them is shown the first.
    """

    def __init__(
        self, bundle: Bundle, model: str, cameras: Sequence[str] | None = None, device: str = "auto"
    ) -> None:
        super().__init__()
        with needs_lerobot(f"the reward model {model!r}"):
            from lerobot.rewards import get_reward_model_class
        available = chosen_cameras(bundle, cameras)
        with loading(model):
            table = json.loads((_fetch(model, _DESCRIPTION) / "config.json").read_bytes())
            kind = _kind(table.get("type"))
            config = _config(table, Device.named(device))
            wanted = [key.rpartition(".")[2] for key in kind.keys(config)]
            if cameras is None and set(wanted) <= set(available):
                available = wanted
            elif cameras is None and issubclass(kind, _Video):
                available = available[:1]
            elif cameras is None or len(cameras) != len(wanted):
                raise ValueError(f"it takes the cameras {wanted}: set cameras to one of the robot's for each")
            self._judge = kind(get_reward_model_class(config.type), config, model, available)
        self.settings: dict[str, Any] = {"model": "lerobot", "checkpoint": model, "cameras": available}

    def watch(self, first: Images, instruction: str) -> Embedder:
        judge = torch.inference_mode()(self._judge.watch(as_text(instruction)))
        return lambda images: np.array(judge(images), np.float32)


type _Judge = Callable[[Images], tuple[float, float]]
"""Gives progress and the log-odds of done for each frame of an episode, from its first."""


class _Classifier:
    """It sees one moment and no instruction. It knows no progress, for which done stands in."""

    def __init__(self, build: type, config: Any, checkpoint: str, cameras: Sequence[str]) -> None:
        from lerobot.processor import PolicyProcessorPipeline

        if config.num_classes != 2:
            raise ValueError(f"it tells {config.num_classes} classes apart, not done from not done")
        folder, name = _fetch(checkpoint, _WEIGHTS), "classifier_preprocessor.json"
        for step in json.loads((folder / name).read_bytes())["steps"]:
            # Any other step may name a class to import, or a model to fetch.
            if step.get("registry_name") not in ("normalizer_processor", "device_processor"):
                raise ValueError(f"{name} has a step that is not one of a classifier's: {step}")
        self._prepare = PolicyProcessorPipeline.from_pretrained(
            folder, name, overrides={"device_processor": {"device": config.device}}
        )
        config.model_name = str(_fetch(config.model_name, _WEIGHTS))
        self._model, self._cameras = (
            _filled(build(config), folder),
            dict(zip(self.keys(config), cameras, strict=True)),
        )

    @staticmethod
    def keys(config: Any) -> list[str]:
        return [key for key in config.input_features if key.startswith("observation.image")]

    def watch(self, instruction: str) -> _Judge:
        return self._judge

    def _judge(self, images: Images) -> tuple[float, float]:
        batch = {}
        for key, name in self._cameras.items():
            _, height, width = self._model.config.input_features[key].shape
            frame = Image.fromarray(images[name]).resize((width, height), Image.Resampling.BILINEAR)
            batch[key] = torch.from_numpy(np.array(frame)).permute(2, 0, 1)[None] / 255
        batch = self._prepare(batch)
        output = self._model.predict([batch[key] for key in self._cameras])
        return output.probabilities.item(), output.logits.item()


class _Video:
    """A model that is shown the episode so far, through one camera."""

    def __init__(self, config: Any, camera: str) -> None:
        from lerobot.rewards import make_reward_pre_post_processors

        config.task_key, config.max_frames = "task", max(2, config.max_frames or _CLIP)
        self._config, self._camera = config, camera
        self._prepare, _ = make_reward_pre_post_processors(config)

    @staticmethod
    def keys(config: Any) -> list[str]:
        return [config.image_key]

    def _batches(self, instruction: str) -> Callable[[Images], dict[str, Any]]:
        history = History(self._config.max_frames)

        def batch(images: Images) -> dict[str, Any]:
            clip = torch.from_numpy(history.add(images[self._camera])).permute(0, 3, 1, 2)
            return self._prepare({self._config.image_key: clip[None], "task": instruction})

        return batch


class _Robometer(_Video):
    def __init__(self, build: type, config: Any, checkpoint: str, cameras: Sequence[str]) -> None:
        config.base_model_id = str(_fetch(config.base_model_id, _DESCRIPTION))
        super().__init__(config, *cameras)
        config.pretrained_path = checkpoint  # Without one, LeRobot first loads the base model's weights.
        self._model = _filled(build(config), _fetch(checkpoint, _WEIGHTS))

    def watch(self, instruction: str) -> _Judge:
        from lerobot.rewards.robometer import modeling_robometer as robometer

        batch, prefix = self._batches(instruction), robometer.ROBOMETER_FEATURE_PREFIX

        def judge(images: Images) -> tuple[float, float]:
            inputs = {k.removeprefix(prefix): v for k, v in batch(images).items() if k.startswith(prefix)}
            # The public predict_progress gives success as a probability, which saturates.
            progress, success = self._model._compute_rbm_logits(inputs)
            now = progress[0, -1].float()
            if self._config.use_discrete_progress:
                now = robometer.convert_bins_to_continuous(now)
            return now.clamp(0, 1).item(), success[0, -1].item()

        return judge


class _TOPReward(_Video):
    """Done is its probability of "True". Progress is how far the logarithm has risen from the start to 0.

    LeRobot scales by the episode's least and greatest values instead, which are not known until it ends.
    """

    def __init__(self, build: type, config: Any, checkpoint: str, cameras: Sequence[str]) -> None:
        config.vlm_name = str(_fetch(config.vlm_name, _WEIGHTS))
        if (
            base := json.loads(Path(config.vlm_name, "config.json").read_bytes())["model_type"]
        ) != "qwen3_vl":
            raise ValueError(f"TOPReward needs a qwen3_vl model, not a {base}")
        config.attn_implementation = None  # It may name a kernel to fetch and run.
        super().__init__(config, *cameras)
        self._model = build(config).to(config.device).eval()

    def watch(self, instruction: str) -> _Judge:
        batch, start = self._batches(instruction), None

        def judge(images: Images) -> tuple[float, float]:
            nonlocal start
            now = min(self._model.compute_log_probability(batch(images)).item(), -1e-6)
            start = start or now
            return max(0, 1 - now / start), now - np.log(-np.expm1(now))

        return judge


class History:
    """An episode's frames, thinned as it grows so that at most four clips' worth are kept."""

    def __init__(self, length: int) -> None:
        self._length, self._seen, self._stride = length, 0, 1
        self._kept: list[Array] = []

    def add(self, frame: Array) -> Array:
        """A clip of `length` frames, evenly spaced from the first to `frame`. Early clips repeat some."""
        frames = [*self._kept, frame.copy()]
        if self._seen % self._stride == 0:
            self._kept = frames
        if len(self._kept) > 4 * self._length:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._seen += 1
        return np.stack([frames[round(at)] for at in np.linspace(0, len(frames) - 1, self._length)])


type _Kind = type[_Classifier | _Robometer | _TOPReward]
_KINDS: dict[str, _Kind] = {
    "reward_classifier": _Classifier,
    "robometer": _Robometer,
    "topreward": _TOPReward,
}


def _kind(name: str | None) -> _Kind:
    if name in _KINDS:
        return _KINDS[name]
    why = ", which needs the robot's state and frames yet to come" if name == "sarm" else ""
    raise ValueError(f"its type is {name!r}{why}; the LeRobot types that can be used are {', '.join(_KINDS)}")


def _config(table: dict[str, Any], device: Device) -> Any:
    import draccus
    from lerobot.configs.rewards import RewardModelConfig

    kept = {key: value for key, value in table.items() if key not in _IGNORED}
    return draccus.decode(RewardModelConfig, kept | {"device": str(device.where)})


def _fetch(name: str, patterns: list[str]) -> Path:
    """The folder of a model that brings no code of its own. A hub id may end in `@REVISION`."""
    from lerobot.utils.hub import split_hub_reference

    folder = Path(name)
    if not folder.is_dir():
        repository, revision = split_hub_reference(name)
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))

    def check(table: dict[str, Any]) -> dict[str, Any]:
        if table.get("auto_map"):
            raise ValueError(f"{name!r} comes with code of its own, which is never run")
        return table

    for path in folder.rglob("*config.json"):
        json.loads(path.read_bytes(), object_hook=check)
    if patterns == _WEIGHTS and not any(folder.glob("*.safetensors")):
        raise ValueError(f"{name!r} has no weights in safetensors")
    return folder


def _filled(model: Any, folder: Path) -> Any:
    """LeRobot's own loader only warns of missing weights, and would score with random ones."""
    missing, _ = load_model(model, folder / "model.safetensors", strict=False)
    if missing:
        raise ValueError(f"its weights lack {min(missing)!r}")
    return model.to(model.config.device).eval()
