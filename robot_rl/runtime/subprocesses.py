"""Running a server in a child process that cannot outlive its parent.

The parent writes the recipe to the child's stdin and keeps the pipe open. The child answers with
one line, and shuts down in good order when the pipe closes, which even `kill -9` brings about.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from robot_rl.core.errors import InputError, LinkError
from robot_rl.recipes.schema import Recipe

_GRACE = 30
"""Seconds that a child gets to save its work."""


@contextmanager
def inference_process(recipe: Recipe) -> Iterator[str]:
    """Yields the worker's address."""
    with _child("inference worker", recipe, []) as address:
        yield address


@contextmanager
def learner_process(recipe: Recipe, out: Path) -> Iterator[str]:
    with _child("learner", recipe, [str(out)]) as address:
        yield address


@contextmanager
def _child(role: str, recipe: Recipe, arguments: list[str]) -> Iterator[str]:
    with subprocess.Popen(
        [sys.executable, "-m", "robot_rl.runtime.subprocess_main", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        # The child finds the classes that a recipe names wherever the parent does, and nowhere else.
        env={
            "OMP_NUM_THREADS": "1",
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "PYTHONSAFEPATH": "1",
        },
        start_new_session=True,  # Ctrl-C reaches only the parent, which stops the robot first.
    ) as process:
        assert process.stdin and process.stdout
        started = False
        try:
            process.stdin.write(msgspec.json.encode(recipe) + b"\n")
            greeting = json.loads(process.stdout.readline() or "{}")
            if "error" in greeting:
                raise InputError(greeting["error"])
            if started := "address" in greeting:
                yield greeting["address"]
        finally:
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE if started else 0.5)
            process.kill()
        if process.poll() == 2 and (last := json.loads(process.stdout.readline() or "{}")):
            raise InputError(last["error"])
    if process.returncode or not started:
        raise LinkError(f"the {role} failed with exit status {process.returncode}")
