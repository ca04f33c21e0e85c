import json
import subprocess
import sys

import pytest


@pytest.fixture
def start(tmp_path):
    """Starts `robot-rl ... --json` in a process group of its own, as a terminal would."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "robot_rl", *map(str, arguments), "--json"]
        pipe = subprocess.PIPE
        started.append(
            subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True, process_group=0)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def cli(start):
    """Runs a command to its end, and returns its JSON or, if it is to fail, its stderr."""

    def cli(*arguments, status=0):
        process = start(*arguments)
        stdout, stderr = process.communicate(timeout=400)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return json.loads(stdout) if status == 0 else stderr

    return cli
