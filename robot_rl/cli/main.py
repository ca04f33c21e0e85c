"""The entry point: results go to stdout, everything else to stderr, and errors become exit statuses."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import msgspec

from robot_rl.cli.arguments import parse
from robot_rl.cli.process import EXPECTED, log_to_stderr, report
from robot_rl.console.result import post_result, showing_result
from robot_rl.core.ending import ending_in_order
from robot_rl.core.errors import InputError
from robot_rl.core.garbage import collect_rarely

_NOT_ON_THE_ROBOT = "torch", "mujoco", "av", "pyarrow", "jinja2", "matplotlib", "tensorboard"
"""What the jobs import and `make actor` leaves out."""


def main(argv: Sequence[str] | None = None) -> int:
    collect_rarely()
    log_to_stderr()
    stdout = sys.stdout

    def announce(data: object, sentence: str) -> None:
        print(msgspec.json.encode(data).decode() if arguments.json else sentence, file=stdout, flush=True)
        post_result(sentence, getattr(data, "report", None))

    try:
        arguments, overrides = parse(argv)
        with ending_in_order(insist=True), redirect_stdout(sys.stderr), showing_result():
            # These imports take seconds, so only once the arguments are sound.
            if arguments.command.startswith("data "):
                from robot_rl.cli.data import run
            elif arguments.command.startswith("reward "):
                from robot_rl.cli.reward import run
            elif arguments.command in ("keys", "status", "rollback"):
                from robot_rl.cli.fleet import run
            else:
                from robot_rl.cli.commands import run

            run(arguments, overrides, announce)
    except EXPECTED as error:
        return report(error)
    except ModuleNotFoundError as error:
        if error.name not in _NOT_ON_THE_ROBOT:
            raise
        return report(
            InputError(f"this needs {error.name}, so run it from a full installation (make install)")
        )
    except KeyboardInterrupt:
        print("robot-rl: interrupted", file=sys.stderr)
        return 130
    return 0
