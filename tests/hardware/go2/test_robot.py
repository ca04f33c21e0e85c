import math
import subprocess
import sys
from pathlib import Path

import pytest

from robot_rl.core.clock import LockstepClock, RealtimeClock
from robot_rl.core.errors import InputError
from robot_rl.hardware.go2 import link
from robot_rl.hardware.go2.robot import Go2
from robot_rl.recipes.loader import load_recipe


def test_the_driver_against_the_stand_in():
    """DDS finds its peers by itself, so those tests get a network that has only loopback."""
    namespace = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    command = [*namespace, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [*command, Path(__file__).with_name("over_dds.py")], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_recipe_names_no_interface():
    with pytest.raises(InputError, match="interface"):
        load_recipe("go2").robot(RealtimeClock())


@pytest.mark.parametrize(
    ("clock", "options", "cause"),
    [
        (RealtimeClock, {}, "unknown network interface 'no-such'"),
        (LockstepClock, {}, "realtime"),
        (RealtimeClock, {"silence": 1.0}, "silence must be from 0.03 to 0.25"),
        (RealtimeClock, {"max_temperature": math.nan}, "max_temperature"),
    ],
)
def test_bad_options_are_refused(clock, options, cause):
    with pytest.raises(InputError, match=cause):
        Go2(clock(), "no-such", **options)


def test_another_cyclone_is_refused(monkeypatch):
    monkeypatch.setattr(link, "version", lambda _: "11.0.1")
    monkeypatch.delattr(link.subprocess, "Popen")
    with pytest.raises(InputError, match=r"needs cyclonedds 0\.10\.2.*11\.0\.1"):
        Go2(RealtimeClock(), "lo")
