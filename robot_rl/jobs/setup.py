"""Setting a robot up in the console: crops, the workspace box and reference images, saved as a recipe."""

from contextlib import closing
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from robot_rl.actor.cropping import CroppedRobot, cropped_spec
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.console.state import Command, Setup
from robot_rl.core.channels import grippers
from robot_rl.core.errors import InputError
from robot_rl.core.types import Array
from robot_rl.data.files import write_atomically
from robot_rl.data.references import save_references
from robot_rl.recipes.loader import dump_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.robot import RobotRuntime, open_runtime
from robot_rl.runtime.runs import require_absent
from robot_rl.runtime.session import Session

_LEAST_EXTENT = 0.02
"""An axis that the marks span less of, as a share of its usual range, was not meant to be bounded."""


def set_up(recipe: Recipe, out: Path) -> Path:
    """Until the operator stops. Each change is saved at once, to the recipe whose path is returned."""
    file = out.resolve() / "recipe.toml"
    require_absent(file, file.with_name("references"))
    # The operator sees whole frames, and may drive out of the old box to mark a larger one.
    free = replace(
        recipe,
        clock="realtime",
        cameras=replace(recipe.cameras, crops={}),
        safety=replace(recipe.safety, workspace={}),
        actor=replace(recipe.actor, max_ticks=10**9),
    )
    with open_runtime(free, policy=False) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        file.parent.mkdir(parents=True, exist_ok=True)
        session = Session(runtime, "Set-up", teleop)
        if not session.attended:
            raise InputError("set-up needs a person; add --teleop browser")
        session.on_setup = _RecipeEditor(runtime, recipe, file).follow
        actor = Actor(free.actor, free.safety, runtime.view, runtime.clock, None)
        while not runtime.console.stopped:
            session.run(actor, Episode(0, recipe.seed, demonstration=True))
    return file


class _RecipeEditor:
    def __init__(self, runtime: RobotRuntime, recipe: Recipe, file: Path) -> None:
        self._runtime, self._recipe, self._file, self._given = runtime, recipe, file, recipe.safety
        self._marks: list[Array] = []
        self._save()

    def follow(self, command: Command) -> None:
        robot, cameras, safety = self._runtime.robot, self._recipe.cameras, self._recipe.safety
        if command.verb == "crop":
            crops = {name: box for name, box in (cameras.crops | {command.text: command.box}).items() if box}
            cropped_spec(robot.spec, crops)
            cameras = replace(cameras, crops=crops, references="")  # They showed the old crop.
        elif command.verb == "reference":
            folder = self._file.with_name("references")
            save_references(folder, CroppedRobot(robot, cameras.crops).observe().images)
            cameras = replace(cameras, references=str(folder))
        else:
            self._marks = [*self._marks, robot.observe().state] if command.verb == "mark" else []
            safety = replace(safety, workspace=self._given.workspace | self._box())
        self._recipe = replace(self._recipe, cameras=cameras, safety=safety)
        self._save()

    def _box(self) -> dict[str, tuple[float, float]]:
        spec, box = self._runtime.robot.spec, {}
        turning = {name for orientation in spec.orientations for name in orientation.actions}
        for action, gripper in zip(spec.action, grippers(spec), strict=True):
            index = spec.state_index(action.measured)
            values, channel = [float(state[index]) for state in self._marks] or [0.0], spec.state[index]
            spanned = np.ptp(values) > _LEAST_EXTENT * (channel.high - channel.low)
            if spanned and not (gripper or action.name in turning):
                box[channel.name] = round(min(values), 4), round(max(values), 4)
        return box

    def _save(self) -> None:
        recipe, cameras = self._recipe, self._recipe.cameras
        write_atomically(self._file, dump_recipe(recipe))
        self._runtime.console.setup = Setup(
            cameras.crops,
            recipe.safety.workspace,
            len(self._marks),
            bool(cameras.references),
            str(self._file),
        )
