"""The learner or the inference worker as a child process. `subprocesses` starts it and has the protocol."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from threading import Event, Thread

import msgspec

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.garbage import collect_rarely
from robot_rl.transport.addresses import PRIVATE


@contextmanager
def _private_address() -> Iterator[str]:
    parent = gettempdir() if len(gettempdir()) < 70 else "/tmp"  # A socket's path has at most 107 bytes.
    with TemporaryDirectory(prefix="robot-rl-", dir=parent) as folder:
        yield f"{PRIVATE}{folder}/socket"


def _main() -> None:
    collect_rarely()
    from robot_rl.recipes.schema import Recipe

    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for the greeting.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("robot_rl").setLevel(logging.INFO)
    line = sys.stdin.buffer.readline()
    stop = Event()

    def greet(**greeting: str) -> None:
        print(json.dumps(greeting), file=parent, flush=True)

    def await_parent() -> None:
        os.read(0, 1)
        stop.set()

    Thread(target=await_parent, daemon=True).start()
    try:
        recipe = msgspec.json.decode(line, type=Recipe)
        with _private_address() as own:
            if sys.argv[1:]:
                from robot_rl.runtime.learner import serve_learner

                serve_learner(recipe, Path(sys.argv[1]), own, lambda address: greet(address=address), stop)
            else:
                from robot_rl.runtime.policy_server import serve_policy

                serve_policy(recipe, own, lambda address: greet(address=address), stop)
    except (InputError, LinkError, OSError) as error:
        greet(error=str(error))
        sys.exit(2)


if __name__ == "__main__":
    _main()
