"""`python -m robot_rl.ros NODE --ros-args ...`, which is what the package's executables run."""

import importlib
import sys
from contextlib import closing

from robot_rl.cli.process import EXPECTED, log_to_stderr, report
from robot_rl.core.ending import ending_in_order
from robot_rl.core.errors import unknown
from robot_rl.core.garbage import collect_rarely
from robot_rl.hardware.ros.node import Node

NODES = ("actor", "learner", "twin")


def main(name: str) -> int:
    collect_rarely()
    log_to_stderr()
    try:
        if name not in NODES:
            raise unknown("node", name, NODES)
        with ending_in_order(insist=True), closing(Node(name)) as node:
            importlib.import_module(f"robot_rl.ros.{name}").run(node)
    except EXPECTED as error:
        return report(error)
    except KeyboardInterrupt:
        pass  # It is how launch ends a node, and to launch any other status is a crash.
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if sys.argv[1:] else ""))
