"""Spools by name, and the recovery of those that earlier actors left behind."""

import hashlib
import logging
import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from robot_rl.actor.outbox import WINDOW, Outbox
from robot_rl.core.errors import InputError
from robot_rl.data.spool import read_spool
from robot_rl.transport.messages import Join
from robot_rl.transport.sockets import Client

_log = logging.getLogger(__name__)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "robot-rl/spool")


def spool_path(folder: Path, run: str, actor: str, connection_id: int | str) -> Path:
    return folder / f"{run}-{hashlib.sha256(actor.encode()).hexdigest()[:12]}-{connection_id}.spool"


def recover_spools(folder: Path, join: Join, connect: Callable[[], Client]) -> None:
    """Deliver them oldest first, each under its own connection id. A refused one is kept, set aside."""
    paths = folder.glob(spool_path(folder, join.run, join.actor, "*").name)
    spools = {int(end): path for path in paths if (end := path.stem.rpartition("-")[2]).isdecimal()}
    for connection_id, path in sorted(spools.items()):
        with closing(connect()) as client, suppress(FileNotFoundError):  # Its own actor may yet finish it.
            try:
                _deliver(path, client, replace(join, connection_id=connection_id, lockstep=False))
            except InputError as error:
                kept = path.rename(path.with_suffix(".refused"))
                _log.warning("cannot deliver %s, so it is kept as it is: %s", kept, error)


def _deliver(path: Path, client: Client, join: Join) -> None:
    outbox, count = Outbox(client, join), 0

    def drain(leaving: int) -> None:
        while len(outbox) > leaving:
            if not list(outbox.replies(0.1)) and time.monotonic() - outbox.heard > client.patience:
                raise client.silence()

    for frame in read_spool(path):
        outbox.add(frame)
        count += 1
        drain(WINDOW)
    drain(0)
    path.unlink()
    if count:
        _log.info("delivered the %d reports that an earlier actor left in its spool", count)
