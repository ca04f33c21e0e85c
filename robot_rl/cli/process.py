"""What the command and the ROS 2 nodes share as processes: their log, their errors and how servers stop."""

import logging
import sys
from threading import Event

from robot_rl.core.ending import on_ending_signals
from robot_rl.core.errors import InputError, LinkError

EXPECTED = InputError, OSError, LinkError
"""Errors that get one message and no traceback."""


def log_to_stderr() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("robot_rl").setLevel(logging.INFO)


def report(error: Exception) -> int:
    """Returns the exit status."""
    print(f"robot-rl: {error}", file=sys.stderr)
    return 1 if isinstance(error, LinkError) else 2


def stop_on_signals(stop: Event) -> None:
    """From here a signal only asks a server's loop to end, so that no update or save is cut in half."""
    on_ending_signals(lambda *_: stop.set())
