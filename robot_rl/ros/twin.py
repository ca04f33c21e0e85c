"""The twin as a node: it stands where franka_ros2, the controller and the cameras would, for a rehearsal."""

import array
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec
import numpy as np

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.plugins import load_class
from robot_rl.core.seeds import episode_seed
from robot_rl.core.spec import require_match
from robot_rl.core.types import Array
from robot_rl.data.frames import encode_frames
from robot_rl.hardware.ros import franka_wire as wire
from robot_rl.hardware.ros.franka import RosFranka, RosJointFranka
from robot_rl.hardware.ros.node import Node
from robot_rl.recipes.schema import Recipe
from robot_rl.ros.console import TRIGGER
from robot_rl.ros.operator import ScriptedRosOperator
from robot_rl.ros.parameters import TwinParameters, read_parameters
from robot_rl.ros.plant import Plant
from robot_rl.sim.franka.model import ARM_JOINTS, FINGER_JOINTS

_PERIOD, _LONGEST = 0.02, 0.1
"""Seconds between reports of the arm, and the most that one step of the physics makes up for."""
_log = logging.getLogger(__name__)


class Twin:
    """It takes the names of its topics from the actor's recipe, and its controller's kind too."""

    _pose: Callable[..., None] | None = None
    _follow: Callable[[Array], None]
    _frame = ""

    def __init__(self, node: Node, recipe: Recipe, task: str) -> None:
        self._node, self._config = node, (config := _read_config(recipe, task))
        topics, cameras = config.topics, config.cameras
        for name in (*msgspec.structs.astuple(topics), *(camera.topic for camera in cameras.values())):
            if name.startswith("/"):
                raise InputError(f"{name} is outside the twin's namespace, and may be a real robot's topic")
        self.plant, self.reflex = Plant(task), False
        self.plant.images()  # The first frame compiles the renderer.
        self._kept: Array | None = None
        """As crisp_controllers does, it keeps a target that comes while it is inactive."""
        self.targets = 0
        """How many have come."""
        self._joints = node.publisher(topics.joints, wire.JOINTS, reliable=False)
        self._wrench = node.publisher(topics.wrench, wire.WRENCH, reliable=False)
        self._fingers = node.publisher(topics.fingers, wire.JOINTS)
        self._cameras = {name: node.publisher(c.topic, c.kind, reliable=False) for name, c in cameras.items()}
        if isinstance(config, wire.RosConfig):
            self._pose, self._frame = node.publisher(config.topics.pose, wire.POSE), config.frame
            self._position, self._follow = self.plant.pose, self.plant.aim
            node.subscribe(topics.target, wire.POSE, self._hear_pose, reliable=True)
        else:
            self._position, self._follow = self.plant.joints, self.plant.aim_joints
            node.subscribe(topics.target, wire.JOINTS, self._hear_joints, reliable=True)
        node.subscribe(topics.grip, wire.GRIP, self._grip, reliable=True)
        if config.recovery.service:
            node.serve("~/reflex", TRIGGER, lambda _: self.set_reflex(True))
            node.serve(config.recovery.service, TRIGGER, lambda _: self.set_reflex(False))

    def report_arm(self) -> None:
        plant, header = self.plant, self._node.header(self._frame)
        self._fingers(header=header, name=FINGER_JOINTS, position=plant.fingers().tolist())
        if not self.reflex:  # franka_ros2's broadcasters stop with its hardware.
            if self._pose:
                self._pose(header=header, pose=wire.write_pose(plant.pose()))
            self._joints(header=header, name=ARM_JOINTS, position=plant.joints().tolist())
            self._wrench(
                header=header, wrench={"force": dict(zip("xyz", plant.force().tolist(), strict=True))}
            )

    def report_cameras(self) -> None:
        header = self._node.header()
        for name, image in self.plant.images().items():
            if name not in self._cameras:
                continue
            fields: dict[str, Any]
            if self._config.cameras[name].compressed:
                fields, data = {"format": "jpeg"}, encode_frames({name: image})[name]
            else:
                (height, width, _), data = image.shape, image.tobytes()
                fields = {"height": height, "width": width, "encoding": "rgb8", "step": 3 * width}
            self._cameras[name](header=header, data=array.array("B", data), **fields)

    def _hear_pose(self, target: Any) -> None:
        with suppress(ValueError):
            self._aim(wire.read_pose(target, self._frame))

    def _hear_joints(self, target: Any) -> None:
        """As crisp_controllers does, it goes by their order and not by their names."""
        if len(joints := np.array(target.position)) == len(ARM_JOINTS) and np.isfinite(joints).all():
            self._aim(joints)

    def _aim(self, target: Array) -> None:
        if self.reflex:
            self._kept = target
        else:
            self._follow(target)
            self.targets += 1

    def _grip(self, command: Any) -> None:
        if command.data:
            self.plant.grip(command.data[0] <= 0.5)

    def set_reflex(self, reflex: bool) -> dict[str, Any]:
        self._follow(self._position() if reflex or self._kept is None else self._kept)
        self.reflex, self._kept = reflex, None
        return {"success": True}


def _read_config(recipe: Recipe, task: str) -> wire.RosConfig | wire.RosJointConfig:
    driver, options, offered = load_class(recipe.robot.name), recipe.robot.options, Plant.describe(task)
    if issubclass(driver, RosFranka):
        require_match(offered, RosFranka.describe(**options), f"the task {task}")
        return wire.RosConfig.read(options)
    if not issubclass(driver, RosJointFranka):
        raise InputError(f"the twin stands in for a Franka on ROS topics, not for {recipe.robot.name}")
    config, cameras = wire.RosJointConfig.read(options), [camera.name for camera in offered.cameras]
    for name in config.cameras.keys() - cameras:
        raise unknown("camera of the twin", name, cameras)
    return config


def _offer_scenes(node: Node, recipe: Recipe, plant: Plant) -> None:
    """Whoever rehearses a deployment calls these where a person would lay out the scene, and look at it."""
    numbers = count()

    def lay_out(_: Any) -> dict[str, Any]:
        plant.lay_out(episode_seed("deployment", recipe.seed, next(numbers)))
        return {"success": True, "message": plant.instruction}

    node.serve("~/lay_out", TRIGGER, lay_out)
    node.serve("~/succeeded", TRIGGER, lambda _: {"success": plant.succeeded()})


def run(node: Node) -> None:
    parameters = read_parameters(TwinParameters, node.parameters())
    recipe = parameters.load_recipe()
    practice = parameters.mode == "practice"
    if practice and parameters.scripted and issubclass(load_class(recipe.robot.name), RosJointFranka):
        raise InputError("the scripted operator moves the tool, not the joints; launch with scripted:=false")
    twin = Twin(node, recipe, parameters.task)
    operator = ScriptedRosOperator(node, recipe, twin.plant, parameters.scripted) if practice else None
    if not practice:
        _offer_scenes(node, recipe, twin.plant)
    _log.info("The twin is publishing in %s", node.name.rpartition("/")[0] or "/")
    stepped = filmed = time.monotonic()
    while True:
        now = time.monotonic()
        twin.plant.advance(min(now - stepped, _LONGEST))
        twin.report_arm()
        if operator:
            operator.attend(now, twin.targets)
        if now - filmed >= 0.5 / twin.plant.spec.rate_hz:
            twin.report_cameras()
            filmed = now
        stepped, deadline = now, max(now + _PERIOD, time.monotonic() + _PERIOD / 4)
        while (left := deadline - time.monotonic()) > 0:
            node.spin(left)
