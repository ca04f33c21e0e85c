"""Curves for Weights & Biases. Only a recipe with `log.wandb` imports this. See docs/watching.md."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Full, Queue
from threading import Thread
from typing import Any

import wandb

from robot_rl.core.errors import InputError

_log = logging.getLogger(__name__)
_BACKLOG = 10_000
"""Rows that may wait for W&B. Later ones are dropped."""
_START_SECONDS, _UPLOAD_SECONDS, _CLOSE_SECONDS = 30, 10, 15
"""The longest waits for W&B's server at the start and at the end, and for its client at the end."""
_ONLY_CURVES: dict[str, Any] = {
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
"""W&B would also take the terminal's output, the command line and git's remote, which can hold tokens."""
_SECRET = re.compile(r"token|secret|passw|passphrase|credential|auth|header|cookie|key$", re.IGNORECASE)
_HIDDEN = "(hidden)"


class WandbLogger:
    """Hands scalars to W&B on a thread of its own, and drops them when W&B fails or falls far behind.

    W&B has one step a run, which may never go back. So each row carries its own, as `GROUP/step`.
    """

    def __init__(self, project: str, run_id: str, folder: Path, config: Mapping[str, Any]) -> None:
        """The W&B run `run_id` goes on if there is one. Its files are kept in `folder`/wandb."""
        with _as_input_errors():
            self._run = wandb.init(
                project=project,
                id=run_id,
                name=folder.resolve().name,
                dir=folder,
                config=without_secrets(config),
                resume="allow",
                allow_val_change=True,
                reinit="create_new",
                settings=wandb.Settings(
                    init_timeout=_START_SECONDS, finish_timeout=_UPLOAD_SECONDS, quiet=True, **_ONLY_CURVES
                ),
            )
        self._rows: Queue[tuple[str, dict[str, float], int] | None] = Queue(_BACKLOG)
        self._groups: set[str] = set()
        self._warned = False
        self._thread = Thread(target=self._send_all, name="wandb", daemon=True)
        self._thread.start()

    def add(self, group: str, scalars: Mapping[str, float], step: int) -> None:
        if scalars:
            try:
                self._rows.put_nowait((group, dict(scalars), step))
            except Full:
                self._warn("it has fallen too far behind")

    def close(self) -> None:
        with suppress(Full):
            self._rows.put(None, timeout=1)
        self._thread.join(_CLOSE_SECONDS)

    def _send_all(self) -> None:
        for row in iter(self._rows.get, None):
            with self._surviving():
                self._send(*row)
        with self._surviving():
            self._run.finish()

    def _send(self, group: str, scalars: Mapping[str, float], step: int) -> None:
        group = re.sub(r"[^\w-]", "_", group)  # W&B gives a meaning to the * / and . of an actor's name.
        if group not in self._groups:
            self._run.define_metric(f"{group}/step", hidden=True)
            self._run.define_metric(f"{group}/*", step_metric=f"{group}/step")
            self._groups.add(group)
        values = {f"{group}/{name}": float(value) for name, value in scalars.items()}
        self._run.log(values | {f"{group}/step": step})

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # W&B's own, the socket's and the disk's have no common class.
            self._warn(str(error) or type(error).__name__)

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            _log.warning("Weights & Biases is missing some curves, and learning goes on: %s", cause)


def require_login(project: str) -> None:
    """Refuse a name that W&B would, and a login that is absent or wrong. Offline, none is needed."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    with _as_input_errors():
        wandb.Settings(project=project)
        offline = wandb.setup().settings.mode in ("offline", "dryrun", "disabled")
        if not (offline or wandb.run or wandb.login(prompt=False)):
            raise InputError(
                "log.wandb needs a login: run `wandb login`, set WANDB_API_KEY, or set WANDB_MODE=offline"
            )


def without_secrets(value: Any) -> Any:
    """A config without its URLs, and without the values whose names suggest a secret."""
    if isinstance(value, Mapping):
        return {key: _HIDDEN if _SECRET.search(key) else without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    return _HIDDEN if isinstance(value, str) and "://" in value else value


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except (wandb.errors.CommError, wandb.errors.AuthenticationError) as error:
        raise InputError(f"log.wandb: {error} (with no network, set WANDB_MODE=offline)") from error
    except wandb.Error as error:
        raise InputError(f"log.wandb: {error}") from error
