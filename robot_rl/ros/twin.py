"""The twin as a node: it stands where franka_ros2, the controller and the cameras would, for a rehearsal."""

import array
import logging
import time
from contextlib import suppress
from typing import Any

import msgspec

from robot_rl.core.errors import InputError
from robot_rl.core.plugins import load_class
from robot_rl.core.spec import require_match
from robot_rl.core.types import Array
from robot_rl.data.frames import encode_frames
from robot_rl.hardware.ros import franka_wire as wire
from robot_rl.hardware.ros.franka import RosFranka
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
    """It takes the names of its topics from the actor's recipe."""

    def __init__(self, node: Node, recipe: Recipe, task: str) -> None:
        if not issubclass(load_class(recipe.robot.name), RosFranka):
            raise InputError(f"the twin stands in for a Franka on ROS topics, not for {recipe.robot.name}")
        self._node, self._config = node, (config := wire.RosConfig.read(recipe.robot.options))
        topics, cameras = config.topics, config.cameras
        for name in (*msgspec.structs.astuple(topics), *(camera.topic for camera in cameras.values())):
            if name.startswith("/"):
                raise InputError(f"{name} is outside the twin's namespace, and may be a real robot's topic")
        require_match(Plant.describe(task), RosFranka.describe(**recipe.robot.options), f"the task {task}")
        self.plant, self.reflex = Plant(task), False
        self.plant.images()  # The first frame compiles the renderer.
        self._kept: Array | None = None
        """As crisp_controllers does, it keeps a target that comes while it is inactive."""
        self.targets = 0
        """How many have come."""
        self._pose = node.publisher(topics.pose, wire.POSE)
        self._joints = node.publisher(topics.joints, wire.JOINTS, reliable=False)
        self._wrench = node.publisher(topics.wrench, wire.WRENCH, reliable=False)
        self._fingers = node.publisher(topics.fingers, wire.JOINTS)
        self._cameras = {name: node.publisher(c.topic, c.kind, reliable=False) for name, c in cameras.items()}
        node.subscribe(topics.target, wire.POSE, self._aim, reliable=True)
        node.subscribe(topics.grip, wire.GRIP, self._grip, reliable=True)
        if config.recovery.service:
            node.serve("~/reflex", TRIGGER, lambda _: self.set_reflex(True))
            node.serve(config.recovery.service, TRIGGER, lambda _: self.set_reflex(False))

    def report_arm(self) -> None:
        plant, header = self.plant, self._node.header(self._config.frame)
        self._fingers(header=header, name=FINGER_JOINTS, position=plant.fingers().tolist())
        if not self.reflex:  # franka_ros2's broadcasters stop with its hardware.
            self._pose(header=header, pose=wire.write_pose(plant.pose()))
            self._joints(header=header, name=ARM_JOINTS, position=plant.joints().tolist())
            self._wrench(
                header=header, wrench={"force": dict(zip("xyz", plant.force().tolist(), strict=True))}
            )

    def report_cameras(self) -> None:
        header = self._node.header()
        for name, image in self.plant.images().items():
            fields: dict[str, Any]
            if self._config.cameras[name].compressed:
                fields, data = {"format": "jpeg"}, encode_frames({name: image})[name]
            else:
                (height, width, _), data = image.shape, image.tobytes()
                fields = {"height": height, "width": width, "encoding": "rgb8", "step": 3 * width}
            self._cameras[name](header=header, data=array.array("B", data), **fields)

    def _aim(self, target: Any) -> None:
        with suppress(ValueError):
            pose = wire.read_pose(target, self._config.frame)
            if self.reflex:
                self._kept = pose
            else:
                self.plant.aim(pose)
                self.targets += 1

    def _grip(self, command: Any) -> None:
        if command.data:
            self.plant.grip(command.data[0] <= 0.5)

    def set_reflex(self, reflex: bool) -> dict[str, Any]:
        self.plant.aim(self.plant.pose() if reflex or self._kept is None else self._kept)
        self.reflex, self._kept = reflex, None
        return {"success": True}


def run(node: Node) -> None:
    parameters = read_parameters(TwinParameters, node.parameters())
    recipe = parameters.load_recipe()
    twin = Twin(node, recipe, parameters.task)
    operator = ScriptedRosOperator(node, recipe, twin.plant, parameters.scripted)
    _log.info("The twin is publishing in %s", node.name.rpartition("/")[0] or "/")
    stepped = filmed = time.monotonic()
    while True:
        now = time.monotonic()
        twin.plant.advance(min(now - stepped, _LONGEST))
        twin.report_arm()
        operator.attend(now, twin.targets)
        if now - filmed >= 0.5 / twin.plant.spec.rate_hz:
            twin.report_cameras()
            filmed = now
        stepped, deadline = now, max(now + _PERIOD, time.monotonic() + _PERIOD / 4)
        while (left := deadline - time.monotonic()) > 0:
            node.spin(left)
