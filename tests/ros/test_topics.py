"""The ROS drivers and the twin, through real rclpy and DDS. They share a process and a told clock."""

import array
import io
import sys
from contextlib import ExitStack, closing
from itertools import count
from threading import Event, Thread
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from robot_rl.actor.config import ActorConfig
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.hardware.ros import franka_wire as wire
from robot_rl.hardware.ros.cameras import TopicCamera, TopicCameras
from robot_rl.hardware.ros.node import Node, message
from robot_rl.recipes.loader import load_recipe
from robot_rl.ros.twin import Twin
from tests.fakes import Operator, Recorder, floats
from tests.ros.isolation import require_isolation, run_cases, sourced, until

TOPICS, FORWARD = wire.Topics(), floats(0.004, 0, 0, 0.08)
FRONT, WRIST = "front/color/image_raw", "wrist/color/image_raw/compressed"
OPTIONS = {"cameras": {"wrist": {"topic": WRIST}}, "patience": 5.0, "start_spread": []}


def test_with_rclpy(tmp_path):
    run_cases(__file__, tmp_path, **sourced())


def test_without_ros_the_driver_says_what_to_source(monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy.executors", None)
    with pytest.raises(InputError, match=r"source /opt/ros/jazzy/setup\.bash"):
        load_recipe("franka-ros").robot(LockstepClock())


class TwinNode(Node):
    """Its `edits` change the fields of a topic's messages or, by returning None, keep them back."""

    def __init__(self):
        super().__init__("twin")
        self.edits = {}

    def publisher(self, topic, kind, reliable=True):
        publish = super().publisher(topic, kind, reliable)

        def edited(**fields):
            if (fields := self.edits.get(topic, dict)(fields)) is not None:
                publish(**fields)

        return edited


class Cell(LockstepClock):
    """While the driver sleeps, the twin hears its commands, moves and reports."""

    def __init__(self, name="franka-twin", options=OPTIONS):
        super().__init__()
        self.name, self.options, self.recipe = name, options, load_recipe(name, {"robot.options": options})
        self.node, self.stack, self._filmed = TwinNode(), ExitStack(), -1.0
        self.twin = Twin(self.node, self.recipe, "robot_rl.sim.pick:Pick")

    def sleep_until(self, deadline):
        for _ in range(4):
            self.node.spin(0.0005)
        self.twin.plant.advance(max(0.0, deadline - self.now()))
        super().sleep_until(deadline)
        self.twin.report_arm()
        if self.now() - self._filmed > 0.09:
            self._filmed = self.now()
            self.twin.report_cameras()

    def open(self, **options):
        recipe = load_recipe(self.name, {"robot.options": self.options | options})
        return self.stack.enter_context(closing(recipe.robot(self)))

    def episode(self, robot, ticks, at=None, dry_run=False):
        """An operator drives forward. `at` has what to do at certain ticks."""
        numbers = count()

        def stop():
            (at or {}).get(next(numbers), lambda: None)()
            return False

        actor = Actor(ActorConfig(max_ticks=ticks), SafetyConfig(dry_run=dry_run), robot, self, None)
        actor.run(
            Episode(0, 0, True, Operator(dict.fromkeys(range(ticks), FORWARD)), sink := Recorder(), stop)
        )
        return sink.ticks

    def cut(self, topic):
        self.node.edits[topic] = lambda fields: None


@pytest.fixture(scope="module")
def lasting_cell():
    require_isolation()
    return Cell()


@pytest.fixture
def cell(lasting_cell, monkeypatch):
    monkeypatch.setattr(Node, "now", lambda _: 1000 + lasting_cell.now())
    with lasting_cell.stack:
        yield lasting_cell
    lasting_cell.node.edits.clear()
    lasting_cell.twin.reflex = False
    until(lambda: not lasting_cell.node.publishers(TOPICS.target))


def case_a_dry_run_reads_everything_and_does_not_even_advertise_a_command(cell):
    robot, before = cell.open(), cell.twin.targets
    ticks = cell.episode(robot, 5, dry_run=True)
    assert [(tick.control, tick.executed) for tick in ticks[:5]] == [("human", None)] * 5
    assert cell.twin.targets == before
    assert cell.node.publishers(TOPICS.target) == cell.node.publishers(TOPICS.grip) == 0
    seen, real = robot.observe(), cell.twin.plant.images()
    assert seen.state[:4] == pytest.approx(cell.twin.plant.state()[:4], abs=1e-4)
    assert np.abs(seen.images["front"] - real["front"].astype(int)).mean() < 0.5
    assert np.abs(seen.images["wrist"] - real["wrist"].astype(int)).mean() < 5


def case_commands_move_the_twin_and_its_hand(cell):
    robot = cell.open()
    cell.episode(robot, 10)
    for _ in range(15):
        robot.command(floats(0, 0, 0, 0))
        cell.sleep_until(cell.now() + 0.1)
    assert cell.twin.plant.pose() == pytest.approx([0.54, 0, 0.19, 0, 0, 0], abs=3e-3)
    assert robot.observe().state == pytest.approx([0.54, 0, 0.19, 0] * 2, abs=3e-3)
    assert cell.node.publishers(TOPICS.target) == 1


@pytest.mark.parametrize("topic", [FRONT, WRIST, TOPICS.joints, TOPICS.pose, TOPICS.wrench, TOPICS.fingers])
def case_a_stream_that_stops_holds_the_robot_within_3_ticks_until_it_is_back(cell, topic):
    ticks = cell.episode(cell.open(), 9, {1: lambda: cell.cut(topic), 6: cell.node.edits.clear})
    assert [tick.control for tick in ticks[:9]] == ["human"] * 4 + ["hold"] * 3 + ["human"] * 2
    assert all(tick.violations == ["stale_observation"] for tick in ticks[4:7])
    assert cell.twin.plant.state()[4] == pytest.approx(0.5 + 6 * 0.004)


def stamped(seconds):
    def edit(fields):
        stamp = fields["header"]["stamp"]
        return fields | {"header": fields["header"] | {"stamp": stamp | {"sec": stamp["sec"] + seconds}}}

    return edit


@pytest.mark.parametrize(
    ("topic", "edit", "complaint"),
    [
        (FRONT, stamped(-5), "s old"),
        (TOPICS.joints, stamped(5), "synchronise"),
        (TOPICS.pose, lambda f: f | {"header": f["header"] | {"frame_id": "camera"}}, "frame is 'camera'"),
        (TOPICS.pose, lambda f: f | {"pose": {"orientation": {"w": 0.0}}}, "no unit quaternion"),
        (TOPICS.joints, lambda f: f | {"position": [float("nan")] * 7}, "not finite"),
        (FRONT, lambda f: f | {"encoding": "16UC1"}, "encoding is '16UC1'"),
        (FRONT, lambda f: f | {"data": f["data"][:99]}, "99 bytes"),
        (WRIST, lambda f: f | {"data": f["data"][:700]}, "no whole JPEG"),
        (TOPICS.wrench, lambda f: None, "no geometry_msgs.msg.WrenchStamped has come"),
    ],
)
def case_a_bad_stream_holds_a_running_robot_and_is_named_at_the_start(cell, topic, edit, complaint):
    ticks = cell.episode(cell.open(), 4, {0: lambda: cell.node.edits.update({topic: edit})})
    assert (ticks[0].control, ticks[3].control) == ("human", "hold")
    with pytest.raises(InputError, match=f"{topic}: [^/]*{complaint}"):
        cell.open(patience=0.5)


def case_joints_go_by_name_whatever_their_order(cell):
    names = [f"fr3_joint{i}" for i in range(1, 8)] + ["fr3_finger_joint1", "fr3_finger_joint2"]
    positions, order = np.arange(9) / 100, np.random.default_rng(0).permutation(9)
    joints = message(wire.JOINTS, name=[names[i] for i in order], position=positions[order].tolist())
    assert wire.read_joints(joints).tolist() == positions[:7].tolist()
    assert wire.read_width(joints) == pytest.approx(0.15)


def case_a_flood_of_messages_costs_the_loop_one_message_a_tick(cell, monkeypatch):
    decoded, read_joints = [], wire.read_joints
    monkeypatch.setattr(wire, "read_joints", lambda joints: decoded.append(joints) or read_joints(joints))
    robot = cell.open()
    decoded.clear()
    for _ in range(200):
        cell.twin.report_arm()
    cell.node.edits[TOPICS.joints] = lambda fields: fields | {"position": [0.5] * 7}
    cell.twin.report_arm()
    robot.observe()
    assert [joints.position[0] for joints in decoded] == [0.5]


@pytest.mark.parametrize(
    ("encoding", "pixel"), [("bgr8", [3, 2, 1]), ("rgba8", [1, 2, 3, 9]), ("png", [1, 2, 3])]
)
def case_images_come_out_as_rgb_cropped_and_scaled(cell, encoding, pixel):
    picture = np.zeros((8, 16, len(pixel)), np.uint8)
    picture[:, 6:] = pixel
    camera = TopicCamera("side/compressed" if encoding == "png" else "side", 4, 2, crop=(8, 0, 12, 8))
    node = cell.stack.enter_context(closing(Node("camera")))
    cameras, publish = TopicCameras(node, cell, {"side": camera}), node.publisher(camera.topic, camera.kind)
    if camera.compressed:
        Image.fromarray(picture).save(file := io.BytesIO(), "png")
        fields = {"format": "png", "data": array.array("B", file.getvalue())}
    else:  # Its rows are padded.
        fields = {"width": 14, "height": 8, "step": picture[0].size, "encoding": encoding}
        fields["data"] = array.array("B", picture.tobytes())
    until(
        lambda: (
            publish(header=node.header(), **fields)
            or cameras.streams["side"].update()
            or cameras.streams["side"].captured_at > -1
        )
    )
    assert cameras.read()[0]["side"].tolist() == [[[1, 2, 3]] * 4] * 2


def case_a_force_above_the_limit_ends_the_episode(cell):
    def push():
        cell.node.edits[TOPICS.wrench] = lambda fields: (
            fields | {"wrench": {"force": {"x": 20.0, "z": -20.0}}}
        )

    ticks = cell.episode(cell.open(max_force=25.0), 9, {2: push})
    assert [tick.violations for tick in ticks] == [[], [], [], ["force"]]


@pytest.mark.parametrize(
    ("topic", "complaint"), [(TOPICS.target, "another node"), (TOPICS.pose, "2 publishers")]
)
def case_no_motion_beside_another_commander_or_robot(cell, caplog, topic, complaint):
    robot, before = cell.open(patience=0.5), cell.twin.targets
    cell.stack.enter_context(closing(Node("other"))).publisher(topic, wire.POSE)
    until(lambda: cell.node.publishers(topic) == 1 + (topic == TOPICS.pose))
    [tick] = cell.episode(robot, 9)
    assert tick.violations == ["reset_failed"] and complaint in caplog.text
    assert cell.twin.targets == before


def case_a_reflex_ends_the_episode_and_a_service_recovers(cell, monkeypatch, caplog):
    def call(*arguments):
        """The driver waits for the answer without sleeping, so the twin must listen meanwhile."""
        answered = Event()
        twin = Thread(target=lambda: until(lambda: cell.node.spin(0.01) or answered.is_set()))
        twin.start()
        try:
            return real_call(*arguments)
        finally:
            answered.set()
            twin.join()

    real_call, robot = Node.call, cell.open(patience=30.0)
    monkeypatch.setattr(Node, "call", call)
    ticks = cell.episode(robot, 30, {2: lambda: setattr(cell.twin, "reflex", True)})
    assert [tick.control for tick in ticks[:7]] == ["human"] * 5 + ["hold"]
    assert "reflex" in ticks[-1].violations and "discarded" not in caplog.text
    assert [tick.control for tick in cell.episode(robot, 5)[:5]] == ["human"] * 5


def case_franka_ros2_is_recovered_in_its_makers_order(cell, monkeypatch, caplog):
    """No registry has franka_msgs or controller_manager_msgs, so these calls stop short of the wire."""
    calls, aimed, safe = [], [], iter([False, True])

    def call(node, name, kind, patience, /, **fields):
        calls.append((name, fields))
        if "switch" in name:
            aimed.append(np.linalg.norm(cell.twin._kept - cell.twin.plant.pose()))
            cell.twin.set_reflex(False)
        return SimpleNamespace(ok=True)

    monkeypatch.setattr(Node, "act", lambda node, name, *_: calls.append((name, {})) or next(safe))
    monkeypatch.setattr(Node, "call", call)
    robot = cell.open(recovery={"service": "", "controllers": ["impedance"]})
    cell.episode(robot, 30, {0: lambda: cell.twin.set_reflex(True)})
    assert not calls
    assert "reset_failed" in cell.episode(robot, 3)[0].violations and "user stop" in caplog.text
    assert cell.episode(robot, 3)[0].control == "human"
    assert aimed == [pytest.approx(0, abs=3e-3)], "the controller is not left with a target from before"
    active = {"name": "FrankaHardwareInterface", "target_state": {"id": 3, "label": "active"}}
    assert calls == [
        *[("action_server/error_recovery", {})] * 2,
        ("controller_manager/set_hardware_component_state", active),
        ("controller_manager/switch_controller", {"activate_controllers": ["impedance"], "strictness": 1}),
    ]


def case_in_joint_space_it_follows_holds_and_recovers_without_the_old_target(monkeypatch):
    def call(node, name, kind, patience, /, **fields):
        activated.extend(fields.get("activate_controllers", []))
        if "joint_impedance_controller" in activated:
            kept.append(cell.twin._kept)
            cell.twin.set_reflex(False)
        return SimpleNamespace(ok=True)

    def push(ticks):
        for _ in range(ticks):
            robot.command(floats(*start + 0.05, 0))
            cell.sleep_until(cell.now() + 1 / 15)
        return robot.observe()

    require_isolation()
    apart = {  # The other cases' twin is still there.
        "topics": {name: f"other/{name}" for name in ("joints", "wrench", "fingers", "grip")},
        "cameras": {name: {"topic": f"other/{name}"} for name in ("front", "wrist")},
    }
    cell, heard, activated, kept = Cell("franka-joints-twin", OPTIONS | apart), [], [], []
    monkeypatch.setattr(Node, "now", lambda _: 1000 + cell.now())
    monkeypatch.setattr(Node, "act", lambda *_: True)
    monkeypatch.setattr(Node, "call", call)
    plant, start = cell.twin.plant, cell.twin.plant.joints() + 0.03
    cell.node.edits["other/joints"] = lambda f: f | {key: f[key][::-1] for key in ("name", "position")}
    with cell.stack, closing(cell.node):
        recovery = {"service": "", "controllers": ["joint_impedance_controller"]}
        robot = cell.open(start=start.tolist(), recovery=recovery)
        assert cell.node.publishers("target_joint") == 0
        cell.node.subscribe("target_joint", wire.JOINTS, heard.append)
        robot.reset(0)
        seen = push(22)
        assert plant.joints() == pytest.approx(start + 0.05, abs=3e-3)
        assert seen.state[[*range(8), -3, -2, -1]] == pytest.approx(
            [*plant.joints(), 0, *plant.pose()[:3]], abs=3e-3
        )
        assert (heard[-1].name[0], list(heard[-1].velocity)) == ("panda_joint1", [0.0] * 7)

        cell.twin.set_reflex(True)
        start += 0.1
        assert (push(5).busy, push(12).ended) == ("The arm has fallen silent", "reflex")
        stopped = plant.joints().copy()
        robot.reset(0)
        assert kept == [pytest.approx(stopped, abs=3e-3)] and not robot.observe().ended


def case_the_twin_keeps_off_topics_that_may_be_a_real_robots(cell):
    recipe = load_recipe("franka-twin", {"robot.options.topics.target": "/target_pose"})
    with pytest.raises(InputError, match="outside the twin's namespace"):
        Twin(cell.node, recipe, "robot_rl.sim.pick:Pick")
