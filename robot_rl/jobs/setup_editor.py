"""What each of set-up's buttons does to the recipe. Every change is saved at once, and can be undone."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from robot_rl.actor.cropping import CamerasConfig, CroppedRobot, Crops, cropped_spec
from robot_rl.console.state import Command, ConsoleState, Setup
from robot_rl.core.channels import grippers
from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Posable, Robot
from robot_rl.core.types import Array, Images
from robot_rl.data.files import write_atomically
from robot_rl.data.references import load_reference, reference_path, save_references
from robot_rl.recipes.loader import dump_recipe
from robot_rl.recipes.schema import Recipe

POSE_OPTIONS = "start", "home"
"""The robot options in which drivers keep a reset pose."""
_LEAST_EXTENT = 0.02
"""An axis that the marks span less of, as a share of its usual range, was not meant to be bounded."""
_LEAST_CROP = 8
"""Pixels a side."""


@dataclass(frozen=True)
class _Draft:
    """Here cameras go by the driver's names, which never change."""

    names: dict[str, str]
    crops: Crops
    references: Images = field(default_factory=dict)
    marks: tuple[Array, ...] = ()
    pose: Array | None = None


class RecipeEditor:
    """Follows the console's set-up commands."""

    def __init__(self, robot: Robot, console: ConsoleState, given: Recipe, file: Path) -> None:
        self._robot, self._console, self._given, self._file = robot, console, given, file
        cameras, folder = given.cameras, Path(given.cameras.references)
        cropped_spec(robot.spec, cameras.crops, cameras.names)
        names = {camera.name: cameras.names.get(camera.name, camera.name) for camera in robot.spec.cameras}
        crops = {own: cameras.crops[name] for own, name in names.items() if name in cameras.crops}
        references = {
            own: load_reference(folder, name)
            for own, name in names.items()
            if cameras.references and reference_path(folder, name).exists()
        }
        self._drafts: list[_Draft] = []
        self._save([_Draft(names, crops, references)])

    def follow(self, command: Command) -> None:
        if command.verb != "revert":
            if (draft := self._changed(self._drafts[-1], command)) is not self._drafts[-1]:
                self._save([*self._drafts, draft])
        elif len(self._drafts) > 1:
            self._save(self._drafts[:-1])
        else:
            raise InputError("There is no change to undo")

    def _changed(self, draft: _Draft, command: Command) -> _Draft:
        match command.verb:
            case "crop" if command.box:
                left, top, right, bottom = command.box
                if min(right - left, bottom - top) < _LEAST_CROP:
                    raise InputError(f"A crop needs at least {_LEAST_CROP} pixels a side; drag a larger one")
                crops = draft.crops | {command.text: command.box}
                cropped_spec(self._robot.spec, crops)
                return replace(draft, crops=crops, references={})  # They showed the old crop.
            case "uncrop" if draft.crops:
                return replace(draft, crops={}, references={})
            case "name" if (names := draft.names | command.names) != draft.names:
                cropped_spec(self._robot.spec, {}, _renames(names))
                return replace(draft, names=names)
            case "reference":
                images = CroppedRobot(self._robot, draft.crops).observe().images
                return replace(draft, references={name: image.copy() for name, image in images.items()})
            case "mark":
                return replace(draft, marks=(*draft.marks, self._state()))
            case "unmark" if draft.marks:
                return replace(draft, marks=())
            case "pose":
                if not isinstance(self._robot, Posable):
                    raise InputError("This robot's driver chooses its own reset pose")
                return replace(draft, pose=self._state())
        return draft

    def _state(self) -> Array:
        if not np.isfinite(state := self._robot.observe().state).all():
            raise InputError("The robot does not know where it is, so nothing was marked")
        return np.array(state)

    def _save(self, drafts: list[_Draft]) -> None:
        given, draft, folder = self._given, drafts[-1], self._file.with_name("references")
        pose = self._robot.reset_to(draft.pose) if isinstance(self._robot, Posable) else {}
        names, workspace = draft.names, given.safety.workspace | self._box(draft.marks)
        if draft.references:
            save_references(folder, {names.get(own, own): image for own, image in draft.references.items()})
        crops = {names[own]: box for own, box in draft.crops.items()}
        recipe = msgspec.structs.replace(
            given,
            robot=msgspec.structs.replace(given.robot, options=given.robot.options | pose),
            cameras=CamerasConfig(crops, str(folder) if draft.references else "", _renames(names)),
            safety=msgspec.structs.replace(given.safety, workspace=workspace),
        )
        write_atomically(self._file, dump_recipe(recipe))
        self._drafts = drafts
        self._console.setup = Setup(
            names=names,
            crops=draft.crops,
            workspace=workspace,
            marks=len(draft.marks),
            pose=self._described(recipe.robot.options, pose),
            outside=self._outside(draft.pose, workspace),
            references=bool(draft.references),
            changes=len(drafts) - 1,
            file=str(self._file),
        )

    def _described(self, options: dict[str, Any], marked: dict[str, Any]) -> str | None:
        if not isinstance(self._robot, Posable):
            return None
        for pose in (*marked.values(), *(options[key] for key in POSE_OPTIONS if key in options)):
            return ", ".join(map(str, pose.values() if isinstance(pose, dict) else np.ravel(pose)))
        return "the driver's own"

    def _outside(self, pose: Array | None, workspace: dict[str, tuple[float, float]]) -> list[str]:
        if pose is None:
            return []
        at = {name: round(float(pose[self._robot.spec.state_index(name)]), 4) for name in workspace}
        return [name for name, (low, high) in workspace.items() if not low <= at[name] <= high]

    def _box(self, marks: tuple[Array, ...]) -> dict[str, tuple[float, float]]:
        spec, box = self._robot.spec, {}
        turning = {name for orientation in spec.orientations for name in orientation.actions}
        for action, gripper in zip(spec.action, grippers(spec), strict=True):
            index = spec.state_index(action.measured)
            values, channel = [float(state[index]) for state in marks] or [0.0], spec.state[index]
            spanned = np.ptp(values) > _LEAST_EXTENT * (channel.high - channel.low)
            if spanned and not (gripper or action.name in turning):
                box[channel.name] = round(min(values), 4), round(max(values), 4)
        return box


def _renames(names: dict[str, str]) -> dict[str, str]:
    return {own: name for own, name in names.items() if name != own}
