"""`keys`, `status` and `rollback`, which need no recipe."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import msgspec

from robot_rl.data.checkpoints import roll_back
from robot_rl.data.run import RunFolder
from robot_rl.reporting.results import withdraw_results
from robot_rl.reporting.wording import count_of
from robot_rl.transport.keys import SERVER, make_keys
from robot_rl.transport.messages import PROTOCOL, ActorHealth, Ping, Pong
from robot_rl.transport.sockets import Client

type Announce = Callable[[object, str], None]
_PATIENCE = 10.0


def run(arguments: Namespace, overrides: Mapping[str, Any], announce: Announce) -> None:
    {"keys": _keys, "status": _status, "rollback": _rollback}[arguments.command](arguments, announce)


def _keys(arguments: Namespace, announce: Announce) -> None:
    folders = {name: str(path) for name, path in make_keys(arguments.out.resolve(), arguments.actors).items()}
    server = folders.pop(SERVER)
    lines = [
        f"For `learner` and `serve`: --link.keys {server}",
        *(f"For one robot: --link.keys {folder} --actor.name {name}" for name, folder in folders.items()),
        "Each folder holds a secret. Copy it to its own machine, and to no other.",
    ]
    announce({"server": server, "actors": folders}, "\n".join(lines))


def _status(arguments: Namespace, announce: Announce) -> None:
    with closing(Client(arguments.learner, "learner", _PATIENCE, arguments.keys)) as client:
        pong = client.ask(Ping(PROTOCOL), Pong)
    rows = [ActorHealth.__struct_fields__, *map(msgspec.structs.astuple, pong.actors)]
    cells = [
        ["-" if v is None else f"{v:.4g}" if isinstance(v, float) else str(v) for v in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    headline = count_of(pong.updates, "update") + f"; the learner {pong.trouble}" * bool(pong.trouble)
    figures = {"updates": pong.updates, "trouble": pong.trouble, "actors": pong.actors}
    announce(figures, "\n".join([headline, *table]))


def _rollback(arguments: Namespace, announce: Announce) -> None:
    folder = RunFolder(arguments.run.resolve())
    folder.require_store()
    from robot_rl.runtime.runs import sole_writer  # The other two commands do without its imports.

    with sole_writer(folder):
        success = roll_back(folder)
        withdraw_results(folder)
    announce(
        {"bundle": str(folder.bundle), "success": success},
        f"{folder.bundle} is back at the weights that had {success:.0%}; every tick is kept",
    )
