import json
import subprocess
import sys

import pytest

from tests import forking


@pytest.fixture
def start(tmp_path):
    """Starts `robot-rl ... --json` in a process group of its own, as a terminal would.

    A test that looks at the process or its children, and not only at what they do, needs `forked=False`.
    """
    started = []

    def start(*arguments, forked=True):
        python = forking.python() if forked else sys.executable
        command = [python, "-m", "robot_rl", *map(str, arguments), "--json"]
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
