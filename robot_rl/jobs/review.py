"""A person's verdicts on a run that has ended, from the episodes that the model was least sure of."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from robot_rl.console.labels import OFFERED, labelled, least_sure
from robot_rl.console.server import serve_console
from robot_rl.console.state import Command, ConsoleState, Status
from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.loader import load_recipe
from robot_rl.reporting.report import write_report
from robot_rl.runtime.runs import sole_writer

_log = logging.getLogger(__name__)
_IDLE = 0.05
"""Seconds between looks at the console."""


@dataclass(frozen=True)
class Reviewed:
    """What a review changed in a run."""

    reviewed: int
    overturned: int
    """Of those, the episodes that now have another verdict, or are discarded."""
    unreviewed: int
    """Episodes that still have only the model's verdict."""
    report: str | None
    """None for a recording."""


def review(folder: Path) -> Reviewed:
    """Until the operator finishes. Each verdict is stored at once. No robot is opened."""
    run = RunFolder(folder.resolve())
    run.require_store()
    recipe, bundle = load_recipe(run.recipe), Bundle.load(run.bundle)
    console = ConsoleState(bundle.spec.rate_hz, [], recipe.actor.name)
    console.store, console.done_threshold = run.store, recipe.done.threshold
    console.status = Status("Review", "review")
    with sole_writer(run), closing(EpisodeStore(run.store)) as store:
        verdicts = _Verdicts(store, console)
        with serve_console(console, recipe.console) as address:
            _log.info("Console: %s", address)
            while verdicts.follow():
                time.sleep(_IDLE)
    changes = verdicts.changes()
    overturned = sum((old.verdict, old.discarded) != (new.verdict, new.discarded) for old, new in changes)
    report = str(write_report(run)) if bundle.parts else None
    return Reviewed(len(changes), overturned, verdicts.unreviewed(), report)


class _Verdicts:
    """Carries the console's verdicts into the store. A run may hold the episodes of several actors."""

    def __init__(self, store: EpisodeStore, console: ConsoleState) -> None:
        self._store, self._console = store, console
        self._first = {(outcome.actor, outcome.episode): outcome for outcome in store.outcomes()}
        self._now = dict(self._first)
        self._undo: list[Outcome] = []
        console.outcomes, offered = tuple(self._now.values()), self.unreviewed()
        self._count = console.short_of(min(OFFERED, offered), "review", lambda: offered - self.unreviewed())
        self._count()

    def changes(self) -> list[tuple[Outcome, Outcome]]:
        return [(old, self._now[key]) for key, old in self._first.items() if old != self._now[key]]

    def unreviewed(self) -> int:
        return len(least_sure(self._now.values(), self._console.done_threshold))

    def follow(self) -> bool:
        """What the operator has pressed. False once that is Finish or Stop."""
        console = self._console
        while console.commands:
            if (command := console.commands.popleft()).verb in ("start", "stop"):
                return False
            try:
                self._judge(command)
                console.status = replace(console.status, notice="")
            except InputError as error:
                console.status = replace(console.status, notice=str(error))
        return True

    def _judge(self, command: Command) -> None:
        if command.verb == "undo":
            if not self._undo:
                raise InputError("There is no verdict to undo")
            self._put(self._undo.pop())
        elif command.verb == "success" or command.verb == "failure" or command.verb == "discard":
            if command.episode is None or not (old := self._now.get((command.actor, command.episode))):
                raise InputError("Open an episode to judge it")
            self._put(labelled(old, command.verb))
            self._undo.append(old)

    def _put(self, outcome: Outcome) -> None:
        self._store.replace_outcome(outcome)
        self._now[outcome.actor, outcome.episode] = outcome
        self._console.outcomes = tuple(self._now.values())
        self._count()
