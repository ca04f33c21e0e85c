"""`python -m robot_rl.ros NODE --ros-args ...`, which is what the package's executables run."""

import importlib
import signal
import sys
from contextlib import closing
from typing import NoReturn

from robot_rl.cli.process import EXPECTED, log_to_stderr, report
from robot_rl.core.errors import unknown
from robot_rl.hardware.ros.node import Node

NODES = ("actor", "learner", "twin")


def main(name: str) -> int:
    log_to_stderr()
    signal.signal(signal.SIGTERM, _interrupt)
    signal.signal(signal.SIGINT, _interrupt)
    try:
        if name not in NODES:
            raise unknown("node", name, NODES)
        with closing(Node(name)) as node:
            importlib.import_module(f"robot_rl.ros.{name}").run(node)
    except EXPECTED as error:
        return report(error)
    except KeyboardInterrupt:
        pass  # It is how launch ends a node, and to launch any other status is a crash.
    return 0


def _interrupt(*_: object) -> NoReturn:
    """Ctrl-C can come twice, from the terminal and launch. The second must not cut the shutdown short."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if sys.argv[1:] else ""))
