"""The one module that imports rclpy, and only once a node is made. Interfaces go by their ROS names."""

import importlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from robot_rl.core.errors import InputError, LinkError

_ROS_OWN = ("use_sim_time", "start_type_description_service")


class Node:
    """It takes its namespace, remappings and parameters from the `--ros-args` of the process."""

    def __init__(self, name: str) -> None:
        try:
            import rclpy.executors
        except ImportError as error:
            raise InputError(
                f"cannot import rclpy ({error}); "
                "install ROS 2 Jazzy, and run: source /opt/ros/jazzy/setup.bash"
            ) from error
        self._rclpy = rclpy
        if not rclpy.ok():
            # rclpy's own handler would cut the wire on Ctrl-C, before the robot has had its hold.
            rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
        self._node = rclpy.create_node(name, automatically_declare_parameters_from_overrides=True)
        self._executor = rclpy.executors.SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self.name: str = self._node.get_fully_qualified_name()
        if self._node.get_parameter("use_sim_time").value:
            raise InputError("use_sim_time is not supported: the control loop runs by the wall clock")

    def parameters(self) -> dict[str, Any]:
        given = self._node.get_parameters_by_prefix("")
        return {name: parameter.value for name, parameter in given.items() if name not in _ROS_OWN}

    def now(self) -> float:
        """Seconds on the clock that stamps messages."""
        return self._node.get_clock().now().nanoseconds / 1e9

    def header(self, frame: str = "") -> dict[str, Any]:
        seconds, fraction = divmod(self.now(), 1)
        return {"stamp": {"sec": int(seconds), "nanosec": int(fraction * 1e9)}, "frame_id": frame}

    def resolve(self, topic: str) -> str:
        try:
            return self._node.resolve_topic_name(topic)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{topic!r} is not a ROS name") from error

    def publishers(self, topic: str) -> int:
        return self._node.count_publishers(self.resolve(topic))

    def subscribers(self, topic: str) -> int:
        return self._node.count_subscribers(self.resolve(topic))

    def publisher(self, topic: str, kind: str, reliable: bool = True) -> Callable[..., None]:
        """Returns a function that publishes a message, given its fields. A table fills a nested message."""
        message = _interface(kind)
        publisher = self._node.create_publisher(message, topic, self._qos(reliable, 1))
        return lambda **fields: publisher.publish(_fill(message(), fields))

    def subscribe(self, topic: str, kind: str, hear: Callable[[Any], None], reliable: bool = False) -> None:
        """`hear` is called from `spin`. Best effort suits a publisher of either kind."""
        self._node.create_subscription(_interface(kind), topic, hear, self._qos(reliable, 10))

    def newest(self, topic: str, kind: str) -> Callable[[], Any]:
        """Returns a function that gives the newest message, or None if none has come since its last call.

        The middleware keeps just that one, so however fast a sensor publishes, Python does no work for it.
        """
        spun: list[Any] = []

        def keep(message: Any) -> None:
            spun[:] = [message]

        subscription = self._node.create_subscription(_interface(kind), topic, keep, self._qos(False, 1))

        def take() -> Any:
            with subscription.handle:
                if taken := subscription.handle.take_message(subscription.msg_type, False):
                    keep(taken[0])
            return spun.pop() if spun else None

        return take

    def serve(self, service: str, kind: str, answer: Callable[[Any], Mapping[str, Any]]) -> None:
        """`answer` is called from `spin`, and returns the response's fields."""
        self._node.create_service(_interface(kind), service, lambda asked, reply: _fill(reply, answer(asked)))

    def serve_later(self, service: str, kind: str, begin: Callable[[Any, Callable[..., None]], None]) -> None:
        """For work that takes long. `begin` is called from `spin`, with the request and a function.

        Any thread calls that function with the response's fields. Other callbacks run meanwhile.
        """

        async def answer(asked: Any, reply: Any) -> Any:
            future = self._rclpy.task.Future(executor=self._executor)
            begin(asked, lambda **fields: future.set_result(fields))
            return _fill(reply, await future)

        group = self._rclpy.callback_groups.ReentrantCallbackGroup()
        self._node.create_service(_interface(kind), service, answer, callback_group=group)

    def caller(self, service: str, kind: str) -> Callable[..., None]:
        """Returns a function that sends a request, given its fields, and waits for nothing."""
        interface = _interface(kind)
        client = self._node.create_client(interface, service)
        return lambda **fields: client.call_async(_fill(interface.Request(), fields))

    def call(self, service: str, kind: str, patience: float, **fields: Any) -> Any:
        interface = _interface(kind)
        client = self._node.create_client(interface, service)
        try:
            if not client.wait_for_service(patience):
                raise LinkError(f"nobody offers the service {self.resolve(service)}")
            return self._await(client.call_async(_fill(interface.Request(), fields)), service, patience)
        finally:
            self._node.destroy_client(client)

    def act(self, action: str, kind: str, patience: float) -> bool:
        """Whether an action with an empty goal succeeded."""
        from rclpy.action import ActionClient

        interface = _interface(kind)
        client = ActionClient(self._node, interface, action)
        try:
            if not client.wait_for_server(patience):
                raise LinkError(f"nobody offers the action {self.resolve(action)}")
            goal = self._await(client.send_goal_async(interface.Goal()), action, patience)
            succeeded = _interface("action_msgs/msg/GoalStatus").STATUS_SUCCEEDED
            return (
                goal.accepted and self._await(goal.get_result_async(), action, patience).status == succeeded
            )
        finally:
            client.destroy()

    def spin(self, seconds: float) -> None:
        """Run one callback, waiting so long for one to be due."""
        self._executor.spin_once(seconds)

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    def _await(self, future: Any, name: str, patience: float) -> Any:
        self._executor.spin_until_future_complete(future, patience)
        if not future.done():
            raise LinkError(f"{self.resolve(name)} did not answer within {patience:g} s")
        return future.result()

    def _qos(self, reliable: bool, depth: int) -> Any:
        qos = self._rclpy.qos
        policy = qos.ReliabilityPolicy.RELIABLE if reliable else qos.ReliabilityPolicy.BEST_EFFORT
        return qos.QoSProfile(depth=depth, reliability=policy)


def message(kind: str, **fields: Any) -> Any:
    return _fill(_interface(kind)(), fields)


@cache
def _interface(kind: str) -> Any:
    package, folder, name = kind.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.{folder}"), name)
    except ImportError as error:
        raise InputError(f"cannot import {kind} ({error}); source a workspace that has {package}") from error


def _fill(target: Any, fields: Mapping[str, Any]) -> Any:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            _fill(getattr(target, name), value)
        else:
            setattr(target, name, value)
    return target
