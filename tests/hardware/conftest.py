from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from robot_rl.hardware import input_device


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Stands still, so that a busy machine does not make a device look silent."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(input_device, "monotonic", lambda: clock.now)
    monkeypatch.setattr(input_device, "_RETRY", 0.01)
    return clock


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda teleop: stack.enter_context(closing(teleop))
