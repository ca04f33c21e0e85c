"""A checkpoint's own pre- and post-processors, and the statistics in them."""

import dataclasses
import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array
from robot_rl.data.lerobot.info import ACTION
from robot_rl.policies.devices import Device
from robot_rl.policies.lerobot.opening import read_json

type Statistics = dict[str, dict[str, Array]]
"""By feature, then by name, such as `mean`."""

_NEEDED = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}
_RUN_CODE = (
    "lerobot.policies.groot.",
    "lerobot.processor.hil_processor.",
    "lerobot.processor.tokenizer_processor.ActionTokenizer",
    "lerobot.rewards.",
)
"""LeRobot's steps that can load a model by name and run the code that comes with it."""


class Processors:
    """The pipelines that normalise a policy's inputs and undo that on its actions, loaded safely."""

    def __init__(self, folder: Path, config: Any, device: Device) -> None:
        from lerobot.policies import make_pre_post_processors

        self._config = config
        self.before, self.after = make_pre_post_processors(
            config,
            str(folder),
            preprocessor_overrides=_screen(folder / "policy_preprocessor.json", str(device.where)),
            postprocessor_overrides=_screen(folder / "policy_postprocessor.json", "cpu"),
        )

    @property
    def statistics(self) -> Statistics:
        return {key: found for step in _normalisers(self.before) for key, found in step.stats.items()}

    @property
    def sources(self) -> dict[str, str]:
        """For each feature that the preprocessor renames, the key that it takes it from."""
        maps = [getattr(step, "rename_map", {}) for step in self.before.steps]
        return {new: old for renames in maps for old, new in renames.items()}

    @property
    def relative(self) -> Any:
        """The step that makes actions relative to the state, if there is one at work."""
        from lerobot.processor import RelativeActionsProcessorStep

        steps = (step for step in self.before.steps if isinstance(step, RelativeActionsProcessorStep))
        return next((step for step in steps if step.enabled), None)

    def require_statistics(self, inputs: Iterable[str]) -> None:
        """LeRobot would pass a feature without them through as it is."""
        features = self._config.input_features | self._config.output_features
        for pipeline, keys in ((self.before, [*inputs, ACTION]), (self.after, [ACTION])):
            step = next(iter(_normalisers(pipeline)), None)
            modes = step.norm_map if step else self._config.normalization_mapping
            for key in keys:
                found = step.stats.get(key, {}) if step and key in step.features else {}
                for name in _NEEDED.get(modes.get(features[key].type, ""), ()):
                    if name not in found or not np.isfinite(found[name]).all():
                        raise InputError(
                            f"its {pipeline.name} has no usable statistic {key}.{name}; "
                            "`robot-rl finetune` computes a base model's statistics from your data"
                        )

    def refit(self, statistics: Statistics) -> None:
        """Take the config's present features, under their own names, and normalise them by `statistics`."""
        outputs = self._config.output_features
        for pipeline, features in (
            (self.before, self._config.input_features | outputs),
            (self.after, outputs),
        ):
            changes = {
                "features": features,
                "norm_map": self._config.normalization_mapping,
                "stats": {key: found for key, found in statistics.items() if key in features},
            }
            old = {id(step) for step in _normalisers(pipeline)}
            pipeline.steps = [
                dataclasses.replace(s, **changes) if id(s) in old else s for s in pipeline.steps
            ]
        for step in self.before.steps:
            getattr(step, "rename_map", {}).clear()

    def save(self, folder: Path) -> None:
        self.before.save_pretrained(folder, config_filename="policy_preprocessor.json")
        self.after.save_pretrained(folder, config_filename="policy_postprocessor.json")


def _normalisers(pipeline: Any) -> list[Any]:
    from lerobot.processor import NormalizerProcessorStep, UnnormalizerProcessorStep

    return [s for s in pipeline.steps if isinstance(s, NormalizerProcessorStep | UnnormalizerProcessorStep)]


def _screen(path: Path, device: str) -> dict[str, Any]:
    """Refuses steps that are not LeRobot's own. Returns the overrides that put the pipeline on `device`."""
    from lerobot.policies import get_policy_class
    from lerobot.processor import DeviceProcessorStep, ProcessorStep, ProcessorStepRegistry

    if not path.is_file():
        raise InputError(
            f"it has no {path.name}; convert a checkpoint of an older LeRobot with "
            "`python -m lerobot.processor.migrate_policy_normalization`"
        )
    # A policy's own steps are registered when its module of processors is imported.
    module = get_policy_class(read_json(path.with_name("config.json"))["type"]).config_class.__module__
    importlib.import_module(module.replace("configuration_", "processor_"))
    overrides = {}
    for entry in read_json(path)["steps"]:
        step: Any = None
        if "registry_name" in entry:
            key = entry["registry_name"]
            step = ProcessorStepRegistry.get(key)
        else:
            module, _, key = entry["class"].rpartition(".")
            if module.startswith("lerobot."):
                step = getattr(importlib.import_module(module), key)
        is_step = isinstance(step, type) and issubclass(step, ProcessorStep)
        if not is_step or f"{step.__module__}.{step.__name__}".startswith(_RUN_CODE):
            name = entry.get("registry_name") or entry["class"]
            raise InputError(f"{path.name} has the step {name!r}, which would run code that is not LeRobot's")
        if issubclass(step, DeviceProcessorStep):
            overrides[key] = {"device": device, "float_dtype": None}
    return overrides
