"""The recipes of docs/policy-servers.md, each against a server that expects what its checkpoint does."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.plugins import construct
from robot_rl.core.spec import ActionChannel, Camera, Orientation, RobotSpec, StateChannel
from robot_rl.core.types import Observation, Query, Timing
from robot_rl.data.bundle import Bundle
from robot_rl.policies.remote.mapping import ActionColumns
from robot_rl.robots.franka import Controls
from tests.fakes import SPEC, floats
from tests.policies.remote.servers import GrootServer, OpenPiServer

PAGE = (Path(__file__).parents[3] / "docs/policy-servers.md").read_text()
OWN, DROID, ALOHA, LIBERO, SO101, RENAMED = (
    tomllib.loads(block)["policy"] for block in re.findall(r"```toml\n(.*?)```", PAGE, re.S)
)


def arm(spans, cameras, rate_hz):
    state = tuple(StateChannel(name, *span) for name, span in spans.items())
    action = tuple(ActionChannel(name, *span, "absolute", name) for name, span in spans.items())
    return RobotSpec("arm", rate_hz, "joint", state, action, tuple(Camera(name, 64, 48) for name in cameras))


FRANKA = arm(
    {f"joint{n}": ("rad", -3, 3) for n in range(1, 8)} | {"gripper": ("m", 0, 0.08)}, ["front", "wrist"], 15
)
JOINTS = "shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"
SO = arm(dict.fromkeys(JOINTS, ("deg", -180, 180)) | {"gripper": ("%", 0, 100)}, ["front", "wrist"], 30)


def client(section, server, spec, **more):
    options = section["options"] | {"address": server.address} | more
    return construct(section["class"], Bundle(spec, {}), options=options)


def seen(spec, brightness=0):
    """Each camera is 10 brighter than the last, and the top half of its frame is white."""
    images = {}
    for number, camera in enumerate(spec.cameras, 1):
        images[camera.name] = np.full((camera.height, camera.width, 3), brightness + 10 * number, np.uint8)
        images[camera.name][: camera.height // 2] = 255
    return Observation(images, np.zeros(len(spec.state), np.float32), "wipe the table", 0.0)


def test_droid_gets_its_keys_and_units_and_its_velocities_become_positions_from_the_future_state():
    actions = np.tile([0.3, -2.0, 0, 0, 0, 0, 0, 0.4], (15, 1))
    actions[2:, 7] = 0.6
    with OpenPiServer(lambda _: actions) as server:
        policy = client(DROID, server, FRANKA)
        [chunk] = policy.predict([Query(seen(FRANKA), floats(1, 1, 1, 1, 1, 1, 1, 0.02))])
    sent = server.seen[-1]
    assert sent["prompt"] == "wipe the table"
    assert sent["observation/joint_position"].tolist() == [1] * 7
    assert sent["observation/gripper_position"].tolist() == [0.75]
    frame = sent["observation/wrist_image_left"]
    assert (frame.shape, frame.dtype) == ((224, 224, 3), np.uint8)
    assert frame[[27, 28, 195, 196], 0, 0].tolist() == [0, 255, 20, 0]
    assert sent["observation/exterior_image_1_left"][195, 0, 0] == 10
    np.testing.assert_allclose(chunk[[0, 14], :3], [[1.024, 0.92, 1], [1.36, -0.2, 1]], atol=1e-6)
    assert chunk[1:3, 7].tolist() == [np.float32(0.08), 0]
    assert policy.timing == Timing(horizon=8)


def test_droids_joint_positions_pass_as_they_are():
    actions = ["joint1:joint7", DROID["options"]["actions"][1]]
    with OpenPiServer(lambda _: np.full((15, 8), 1.5)) as server:
        [chunk] = client(DROID, server, FRANKA, actions=actions).predict([Query(seen(FRANKA), np.zeros(8))])
    assert chunk.tolist() == [[1.5] * 7 + [0]] * 15


def test_aloha_gets_nested_images_with_their_channels_first():
    names = [f"{side}_{joint}" for side in ("left", "right") for joint in ("waist", *"abcde", "gripper")]
    spec = arm(dict.fromkeys(names, ("rad", -20, 20)), ["top", "left", "right"], 50)
    with OpenPiServer(lambda sent: np.tile(sent["state"], (50, 1))) as server:
        [chunk] = client(ALOHA, server, spec).predict([Query(seen(spec), np.arange(14.0))])
    images = server.seen[-1]["images"]
    assert {key: (image.shape, image[0, 195, 0]) for key, image in images.items()} == {
        "cam_high": ((3, 224, 224), 10),
        "cam_left_wrist": ((3, 224, 224), 20),
        "cam_right_wrist": ((3, 224, 224), 30),
    }
    assert chunk[-1].tolist() == list(range(14))


def test_libero_gets_constants_and_both_fingers_and_its_turns_are_skipped():
    spec = Controls(0.02).spec()
    with OpenPiServer(lambda _: np.tile([0.5, -3, 0, 9, 9, 9, -0.9], (10, 1))) as server:
        policy = client(LIBERO, server, spec, upside_down=True)
        [chunk] = policy.predict([Query(seen(spec), floats(0.5, 0.1, 0.2, 0.06, 0, 0, 0, 0))])
    sent = server.seen[-1]
    np.testing.assert_allclose(sent["observation/state"], [0.5, 0.1, 0.2, 3.1416, 0, 0, 0.03, -0.03], 1e-6)
    assert sent["observation/image"][[0, -1], 0, 0].tolist() == [10, 255]
    assert sent["observation/wrist_image"][0, 0, 0] == 20
    np.testing.assert_allclose(chunk[0], [0.01, -0.02, 0, 0.08], 1e-6)


def echo(sent):
    return {key: np.repeat(state + 1, 16, axis=1) for key, state in sent["state"].items()}


@pytest.mark.parametrize("wire", GrootServer.WIRES)
def test_an_so101_fine_tune_needs_only_its_address(wire):
    keys = ["gripper", "single_arm"]
    with GrootServer(echo, ["wrist", "front"], keys, keys, wire, history=[-2, 0]) as server:
        policy = client(SO101, server, SO, trained_delay=3)
        query = Query(seen(SO, 2), floats(1, 2, 3, 4, 5, 6), 3, (seen(SO, 0), seen(SO, 1)))
        chunks = policy.predict([query, query])
    sent = server.seen[-1]
    assert policy.timing == Timing(horizon=8, trained_delay=3, history=2)
    assert (sent["video"]["wrist"].shape, sent["video"]["wrist"].dtype) == ((1, 2, 48, 64, 3), np.uint8)
    assert sent["video"]["wrist"][0, :, -1, 0, 0].tolist() == [20, 22]
    assert {key: (state.tolist(), state.dtype) for key, state in sent["state"].items()} == {
        "single_arm": ([[[1, 2, 3, 4, 5]]], np.float32),
        "gripper": ([[[6]]], np.float32),
    }
    assert sent["language"] == {"annotation.human.task_description": [["wipe the table"]]}
    assert chunks.tolist() == [[[2, 3, 4, 5, 6, 7]] * 16] * 2


def test_groots_other_keys_are_asked_for_by_name():
    with GrootServer(echo, ["webcam"], ["hand", "arm"], ["hand", "arm"], "flat") as server:
        with pytest.raises(InputError, match=r"policy\.options\.cameras must give the server's webcam"):
            client(SO101, server, SO)
        with pytest.raises(InputError, match="did you mean 'webcam'"):
            client(RENAMED, server, SO, cameras={"video": {"webcan": "front"}})
        [chunk] = client(RENAMED, server, SO).predict([Query(seen(SO), floats(1, 2, 3, 4, 5, 6))])
    assert chunk[0].tolist() == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("absolute", [[-2, 1], [1, 2]]),
        ("relative", [[0, 1.5], [1, 2.5]]),
        ("delta", [[1, 1.5], [2, 3.5]]),
        ("velocity", [[0.1, 0.6], [0.2, 0.8]]),
    ],
)
def test_each_mode_drives_both_a_delta_and_an_absolute_channel(mode, expected):
    columns = ActionColumns(SPEC, {"a": {"channels": "dx:grip", "mode": mode}})
    x, setpoint, grip = 2, 3, 0.5
    chunk = columns.chunk({"a": np.array([[1.0, 1], [2, 2]])}, floats(x, setpoint, grip))
    np.testing.assert_allclose(chunk, expected, 1e-6)


def test_an_orientation_is_not_summed_as_if_it_were_three_joints():
    spec = replace(FRANKA, orientations=(Orientation(("joint1", "joint2", "joint3")),))
    with pytest.raises(InputError, match="joint1 is part of an orientation"):
        ActionColumns(spec, {"a": {"channels": "joint1:gripper", "mode": "delta"}})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "asks for gripper = 1 m, whose range is 0 to 0.08"),
        ({"actions": ["joint1:gripper", {"skip": 24}]}, r"of shape \(15, 8\), .* describes \(ticks, 32\)"),
        ({"actions": "joint1:joint7"}, "leaves out gripper"),
        ({"actions": ["joint1:gripper", "joint2"]}, "names 'joint2' twice"),
        ({"actions": "gripper:joint1"}, "runs backwards"),
        ({"actions": {"channels": "joint1:gripper", "binary": True}}, "binary needs a clip"),
        ({"actions": {"channels": "joint1:gripper", "scal": 2}}, "did you mean 'scale'"),
        ({"state": {"s": {"channels": "gripper", "scale": 0}}}, "scale must not be 0"),
        ({"state": {"s": "griper"}}, "did you mean 'gripper'"),
        ({"state": {"prompt": "gripper"}}, "'prompt' two meanings"),
        ({"cameras": {"image": "frnt"}}, "did you mean 'front'"),
        ({"actions": DROID["options"]["actions"], "horizon": 16}, "a chunk has 15 actions"),
        ({"address": "127.0.0.1:8000"}, "ws://HOST:PORT"),
        ({"address": "ws://me:secret@127.0.0.1"}, "give the password as OPENPI_API_KEY"),
        ({"api_key": "secret"}, "unknown option of OpenPi 'api_key'"),
    ],
)
def test_a_wrong_mapping_is_refused_before_anything_moves(options, cause):
    with OpenPiServer(lambda _: np.ones((15, 8))) as server, pytest.raises(InputError, match=cause):
        client(OWN, server, FRANKA, **options)


@pytest.mark.parametrize("section", [OWN, SO101])
def test_no_address_has_a_default(section):
    with pytest.raises(InputError, match="missing required field `address`"):
        construct(section["class"], Bundle(SO, {}), options={})
