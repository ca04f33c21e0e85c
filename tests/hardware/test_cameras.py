"""OpenCV decodes films in the place of cameras. LeRobot's RealSense class is real, over a fake SDK."""

import itertools
import time
from types import SimpleNamespace
from unittest.mock import MagicMock

import cv2
import numpy as np
import pytest

from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera
from robot_rl.hardware.cameras import config, reader
from robot_rl.hardware.cameras.reader import describe_cameras, open_cameras
from tests.waiting import until

SIZE = {"width": 8, "height": 6, "resolution": [32, 24]}
FRONT = {"device": "/dev/v4l/by-id/usb-front-video-index0", **SIZE}


def picture(green):
    """Red on the left and blue on the right."""
    pixels = np.full((24, 32, 3), (200, green, 0), np.uint8)
    pixels[:, 16:] = 0, green, 200
    return pixels


@pytest.fixture
def actor():
    return LockstepClock()


@pytest.fixture
def runtime(actor, opened):
    def build(options=None, **webcams):
        config = {name: {"device": str(w.path), **SIZE, **(options or {})} for name, w in webcams.items()}
        return opened(open_cameras(config, actor))

    return build


def seen(runtime, name="front"):
    images, captured_at = runtime.read()
    return images[name][0, 0, 1], captured_at


def test_describing_opens_nothing():
    wrist = {"realsense": "0123", "width": 4, "height": 2, "crop": [80, 0, 560, 480]}
    specs = describe_cameras({"front": FRONT, "wrist": wrist})
    assert specs == (Camera("front", 8, 6), Camera("wrist", 4, 2, (80, 0, 560, 480)))


@pytest.mark.parametrize("device", [0, "2", "/dev/video0", "//dev/./video12", "video0"])
def test_an_id_that_a_reboot_can_change_is_refused_with_the_stable_ones(device, monkeypatch, tmp_path):
    monkeypatch.setattr(config, "_LINKS", tmp_path)
    for link in "by-id/usb-a-video-index0", "by-id/usb-a-video-index1", "by-path/pci-b-video-index0":
        (tmp_path / link).parent.mkdir(exist_ok=True)
        (tmp_path / link).touch()
    with pytest.raises(InputError, match=r"not a stable id.*usb-a-video-index0, \S+pci-b-video-index0$"):
        describe_cameras({"front": FRONT | {"device": device}})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (["front"], "a table by camera name"),
        ({"front": "/dev/camera"}, "the camera 'front': Expected `object`"),
        ({"front": FRONT | {"widht": 8}}, "did you mean 'width'"),
        ({"front": FRONT | {"height": 0}}, "height"),
        ({"front": SIZE}, "either device or realsense"),
        ({"front": FRONT | {"realsense": "1"}}, "either device or realsense"),
        ({"front": SIZE | {"realsense": "Intel RealSense D405"}}, "serial number"),
        ({"front": SIZE | {"realsense": "1", "fourcc": "MJPG"}}, "takes no fourcc"),
        ({"front": FRONT | {"crop": [0, 0, 33, 24]}}, "within its resolution, 32 by 24"),
        ({"front": FRONT, "wrist": FRONT}, "'front' and 'wrist' are one device"),
    ],
)
def test_a_bad_table_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        describe_cameras(config)


def test_no_cameras_are_never_stale(runtime, actor):
    none = runtime()
    actor.sleep_until(7)
    assert none.read() == ({}, 7)


def test_frames_are_rgb_at_the_size_of_the_spec(runtime, webcam):
    front = webcam("front", [picture(9)])
    whole = runtime({"fourcc": "MJPG", "fps": 15}, front=front)
    image = whole.read()[0]["front"]
    assert whole.specs == (Camera("front", 8, 6),)
    assert (image.shape, image.dtype) == ((6, 8, 3), np.uint8)
    assert image[0, [0, -1]].tolist() == [[200, 9, 0], [0, 9, 200]]
    assert front.settings == [
        (cv2.CAP_PROP_FOURCC, int.from_bytes(b"MJPG", "little")),
        (cv2.CAP_PROP_FRAME_WIDTH, 32),
        (cv2.CAP_PROP_FRAME_HEIGHT, 24),
        (cv2.CAP_PROP_FPS, 15),
    ]


def test_a_crop_is_in_the_sensors_pixels(runtime, webcam):
    images, _ = runtime({"crop": [20, 0, 32, 9]}, front=webcam("front", [picture(9)])).read()
    assert (images["front"] == (0, 9, 200)).all()


def test_the_oldest_camera_dates_the_reading_and_a_silent_one_does_not_block(runtime, webcam, actor):
    front, wrist = (webcam(name, [picture(1), picture(2)]) for name in ("front", "wrist"))
    both = runtime(front=front, wrist=wrist)
    actor.sleep_until(3)
    front.advance()
    assert (seen(both), seen(both, "wrist")) == ((2, 0), (1, 0))
    actor.sleep_until(4)
    wrist.advance()
    assert seen(both, "wrist") == (2, 3)


def test_a_frame_that_waited_in_the_kernel_is_dated_by_its_stamp(runtime, webcam, actor):
    front = webcam("front", [picture(1), picture(2)])
    front.stamp = 999.99
    one = runtime(front=front)
    actor.sleep_until(20)
    front.stamp = 992
    front.advance()
    assert seen(one) == (2, 12)


def test_a_frozen_picture_stays_stale_also_after_reopening(runtime, webcam, actor, monkeypatch):
    monkeypatch.setattr(reader, "_REPEATS", 3)
    front = webcam("front", [picture(1)] * 9)
    one = runtime(front=front)
    actor.sleep_until(5)
    front.advance(4)
    assert (seen(one), front.opens) == ((1, 0), 2)


def test_a_covered_lens_is_not_a_frozen_picture(runtime, webcam, actor):
    front = webcam("front", [np.zeros((24, 32, 3), np.uint8)] * 2)
    one = runtime(front=front)
    actor.sleep_until(5)
    front.advance()
    assert seen(one) == (0, 5)


def test_an_unplugged_camera_goes_stale_is_let_go_and_returns(runtime, webcam, actor):
    front = webcam("front", [picture(1), picture(2), picture(3)])
    one = runtime(front=front)
    front.advance()
    front.unplug()
    actor.sleep_until(5)
    until(lambda: not front.captures)
    assert seen(one) == (2, 0)
    front.plug()
    front.advance()
    assert seen(one) == (1, 5)


def test_a_camera_of_another_resolution_is_refused_and_let_go(runtime, webcam):
    front = webcam("front", [picture(1)])
    with pytest.raises(InputError, match=r"'front' gives \[32, 24\], not \[640, 480\]"):
        runtime({"resolution": [640, 480]}, front=front)
    assert not front.captures


def test_what_is_absent_or_no_camera_is_refused_by_opencvs_own_v4l2(runtime, tmp_path):
    device = SimpleNamespace(path=tmp_path / "front")
    with pytest.raises(InputError, match=r"cannot open the camera 'front': there is no .*front; "):
        runtime(front=device)
    device.path.touch()
    with pytest.raises(InputError, match="is no camera"):
        runtime(front=device)


def test_a_realsense_is_opened_by_its_serial_number_and_returns(actor, opened, monkeypatch):
    from lerobot.cameras.realsense import camera_realsense

    sdk, greens, plugged, refused = MagicMock(), itertools.cycle(range(200)), [True], []

    def answer(*config, timeout_ms=0):
        time.sleep(0.001)
        if not plugged:
            refused.extend(config)
            raise RuntimeError("No device connected")
        colour = SimpleNamespace(get_data=lambda: picture(next(greens)))
        return MagicMock() if config else (True, SimpleNamespace(get_color_frame=lambda: colour))

    pipeline = sdk.pipeline.return_value
    pipeline.start = pipeline.try_wait_for_frames = answer
    monkeypatch.setattr(camera_realsense, "rs", sdk)
    monkeypatch.setattr(camera_realsense, "require_package", lambda *names, **more: None)
    monkeypatch.setattr(camera_realsense.RealSenseCamera, "_run_warmup", lambda self: None)
    monkeypatch.setattr("threading.excepthook", lambda failure: None)  # LeRobot's thread ends by raising.
    one = opened(open_cameras({"wrist": {"realsense": "0123", **SIZE}}, actor))
    assert sdk.config.enable_device.call_args.args[1] == "0123"
    sdk.config.return_value.enable_stream.assert_called_with(sdk.stream.color, 32, 24, sdk.format.rgb8, 30)
    assert one.read()[0]["wrist"][0, [0, -1]][:, [0, 2]].tolist() == [[200, 0], [0, 200]]
    monkeypatch.setattr("robot_rl.hardware.cameras.sources._PATIENCE", 0.2)
    newest = seen(one, "wrist")
    until(lambda: seen(one, "wrist") != newest)
    plugged.clear()
    assert until(lambda: refused) and pipeline.stop.called
    actor.sleep_until(5)
    assert one.read()[1] == 0
    plugged.append(True)
    until(lambda: one.read()[1] == 5)
