from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from robot_rl.hardware import input_device
from robot_rl.hardware.cameras import sources
from tests.hardware.benches import Webcam
from tests.hardware.servos import Ports


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Stands still, so that a busy machine does not make a device look silent."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(input_device, "monotonic", lambda: clock.now)
    monkeypatch.setattr(input_device, "_RETRY", 0.01)
    return clock


@pytest.fixture
def ports(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    ports = Ports(tmp_path)
    monkeypatch.setattr("lerobot.motors.SerialMotorsBus._connected_bus", property(ports.patient))
    monkeypatch.setattr("builtins.input", lambda prompt: pytest.fail("a calibration began"))
    yield ports
    for servos in ports.values():
        servos.plugged = False


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda teleop: stack.enter_context(closing(teleop))


@pytest.fixture
def webcam(monkeypatch, tmp_path, opened):
    """Makes cameras. A test cannot make a V4L2 device, so OpenCV is turned to its FFmpeg back end."""
    import cv2

    made, real = {}, cv2.VideoCapture

    def capture(device, backend):
        assert backend == cv2.CAP_V4L2
        return made[device].capture(real(device, cv2.CAP_FFMPEG))

    def make(name, pictures):
        return made.setdefault(str(tmp_path / name), Webcam(tmp_path / name, pictures))

    monkeypatch.setattr(cv2, "VideoCapture", capture)
    monkeypatch.setattr(sources, "monotonic", lambda: 1000.0)
    yield make
    for camera in made.values():
        camera.unplug()
