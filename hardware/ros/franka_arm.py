"""The connection to a Franka's arm and hand over the topics of franka_ros2, with its recovery."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.protocols import Clock
from robot_rl.core.types import Array
from robot_rl.hardware.franka.arm import ArmError, ArmState
from robot_rl.hardware.ros import franka_wire as wire
from robot_rl.hardware.ros.node import Node
from robot_rl.hardware.ros.streams import Stream, await_streams

_ACTIVE = {"id": 3, "label": "active"}
_BEST_EFFORT = 1
"""A strict switch fails if one of its controllers is still active."""
_DOUBT_S = 0.25
"""A longer silence may be a reflex, which must not pass for a failed sensor and be discarded."""
_REPEATS, _PAUSE_S = 6, 0.05
"""A new publisher takes a moment to be heard."""


class RosArm[Config: wire.RosConfig | wire.RosJointConfig](ABC):
    """A subclass says which messages carry the arm's position and its target."""

    _target_kind: str
    _target: Callable[..., None] | None = None
    _grip: Callable[..., None] | None = None

    def __init__(self, node: Node, clock: Clock, config: Config, positions: list[Stream[Array]]) -> None:
        """The first of `positions` is what the controller tracks. Any other is only checked."""
        self._node, self._clock, self._config, topics = node, clock, config, config.topics
        self._positions = positions
        self._force = Stream(node, clock, topics.wrench, wire.WRENCH, wire.read_force)
        self._width = Stream(node, clock, topics.fingers, wire.JOINTS, wire.read_width)
        self.streams: list[Stream[Any]] = [*positions, self._force, self._width]
        self._commands = node.resolve(topics.target), node.resolve(topics.grip)

    def read(self) -> ArmState:
        for stream in self.streams:
            stream.update()
        # A reflex deactivates the hardware and every broadcaster with it. Their silence is its only sign.
        heard = max(self._force.captured_at, *(stream.captured_at for stream in self._positions))
        silence = self._clock.now() - heard
        fault = "reflex" * (silence > self._config.reflex_after)
        doubt = "The arm has fallen silent" * (silence > _DOUBT_S)
        captured_at = min(stream.captured_at for stream in self.streams)
        return ArmState(
            self._positions[0].value, self._width.value, self._force.value, captured_at, fault, doubt=doubt
        )

    def engage(self) -> None:
        try:
            if self.read().fault:
                self._recover()
            await_streams(self.streams, self._clock, self._config.patience)
        except (InputError, LinkError) as error:
            raise ArmError(str(error)) from error
        self._advertise()

    def move(self, target: Array) -> None:
        assert self._target
        self._target(**self._target_fields(target))

    def grip(self, closed: bool) -> None:
        """crisp's adapter drops a command that comes while the fingers still move, so it needs repeats."""
        assert self._grip
        self._grip(data=[float(not closed)])

    def close(self) -> None:
        self._node.close()

    @abstractmethod
    def _target_fields(self, target: Array) -> dict[str, Any]: ...

    def _advertise(self) -> None:
        node, topics = self._node, self._config.topics
        for topic in self._commands:
            if node.publishers(topic) > (self._target is not None):
                raise ArmError(f"another node publishes on {topic}; stop it")
            if not node.subscribers(topic):
                raise ArmError(f"nobody listens on {topic}; start its controller")
        if self._target is None:  # Only now, so that a dry run does not even advertise them.
            self._target = node.publisher(topics.target, self._target_kind)
            self._grip = node.publisher(topics.grip, wire.GRIP)

    def _aim_at_the_arm(self) -> None:
        """An inactive controller keeps the last target that it was sent, and goes there once it is active."""
        self._advertise()
        for _ in range(_REPEATS):
            self.move(self.read().position)
            self._clock.sleep_until(self._clock.now() + _PAUSE_S)

    def _recover(self) -> None:
        node, recovery, patience = self._node, self._config.recovery, self._config.patience
        if recovery.service:
            self._aim_at_the_arm()
            if not (reply := node.call(recovery.service, "std_srvs/srv/Trigger", patience)).success:
                raise ArmError(f"{recovery.service} failed: {reply.message}")
            return
        if not node.act(recovery.action, "franka_msgs/action/ErrorRecovery", patience):
            raise ArmError("the robot's error was not cleared; release the user stop, and look in Desk")
        if not node.call(
            f"{recovery.manager}/set_hardware_component_state",
            "controller_manager_msgs/srv/SetHardwareComponentState",
            patience,
            name=recovery.hardware,
            target_state=_ACTIVE,
        ).ok:
            raise ArmError(f"{recovery.manager} could not activate {recovery.hardware}")
        # The broadcasters come first, since somebody may have moved the arm while they were silent.
        broadcasters = [name for name in recovery.controllers if "broadcaster" in name]
        if broadcasters:
            self._activate(broadcasters)
            await_streams(self.streams, self._clock, patience)
        self._aim_at_the_arm()
        self._activate([name for name in recovery.controllers if name not in broadcasters])

    def _activate(self, controllers: list[str]) -> None:
        manager = self._config.recovery.manager
        if not self._node.call(
            f"{manager}/switch_controller",
            "controller_manager_msgs/srv/SwitchController",
            self._config.patience,
            activate_controllers=controllers,
            strictness=_BEST_EFFORT,
        ).ok:
            raise ArmError(f"{manager} could not activate {', '.join(controllers)}")
