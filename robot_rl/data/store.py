"""The episode store: every tick, outcome and label of a run, in one SQLite file. See docs/formats.md."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome, Tick
from robot_rl.data.files import require_format

FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE ticks (actor TEXT, episode INTEGER, tick INTEGER, record BLOB NOT NULL,
                    PRIMARY KEY (actor, episode, tick));
CREATE TABLE outcomes (actor TEXT, episode INTEGER, record BLOB NOT NULL, PRIMARY KEY (actor, episode));
CREATE TABLE labels (actor TEXT, episode INTEGER, tick INTEGER, progress REAL NOT NULL, done INTEGER NOT NULL,
                     version INTEGER NOT NULL, PRIMARY KEY (actor, episode, tick)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""

type Label = tuple[str, int, int, float, bool, int]
"""Actor, episode, tick, progress, guarded done, and the version of the reward model."""


class EpisodeStore:
    """Ticks and outcomes are on disk when the call that adds them returns."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        try:
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_SCHEMA)
            require_format(path, self._db.execute("PRAGMA user_version").fetchone()[0], FORMAT)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} is not an episode store: {error}") from error
        self._db.execute("PRAGMA synchronous = FULL")

    def add_tick(self, tick: Tick) -> bool:
        """False, and nothing changes, if this tick is already stored."""
        row = tick.actor, tick.episode, tick.index, msgspec.msgpack.encode(tick)
        with self._db:
            return bool(self._db.execute("INSERT OR IGNORE INTO ticks VALUES (?, ?, ?, ?)", row).rowcount)

    def add_outcome(self, outcome: Outcome) -> bool:
        row = outcome.actor, outcome.episode, msgspec.msgpack.encode(outcome)
        with self._db:
            return bool(self._db.execute("INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?)", row).rowcount)

    def replace_outcome(self, outcome: Outcome) -> bool:
        """False if the episode has none yet."""
        query = "UPDATE outcomes SET record = ? WHERE actor = ? AND episode = ?"
        with self._db:
            row = msgspec.msgpack.encode(outcome), outcome.actor, outcome.episode
            return bool(self._db.execute(query, row).rowcount)

    def set_labels(self, labels: Iterable[Label]) -> None:
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?)", labels)

    def ticks(self) -> Iterator[Tick]:
        """In order of arrival."""
        for (record,) in self._db.execute("SELECT record FROM ticks ORDER BY rowid"):
            yield msgspec.msgpack.decode(record, type=Tick)

    def tick(self, actor: str, episode: int, index: int) -> Tick:
        query = "SELECT record FROM ticks WHERE actor = ? AND episode = ? AND tick = ?"
        row = self._db.execute(query, (actor, episode, index)).fetchone()
        if row is None:
            raise InputError(f"tick {index} is not stored")
        return msgspec.msgpack.decode(row[0], type=Tick)

    def lengths(self) -> dict[tuple[str, int], int]:
        """How many ticks are stored, by actor and episode, in the order in which the episodes began."""
        query = "SELECT actor, episode, count(*) FROM ticks GROUP BY actor, episode ORDER BY min(rowid)"
        return {(actor, episode): count for actor, episode, count in self._db.execute(query)}

    def labels(self, actor: str, episode: int) -> list[Label]:
        query = "SELECT * FROM labels WHERE actor = ? AND episode = ? ORDER BY tick"
        return self._db.execute(query, (actor, episode)).fetchall()

    def outcomes(self) -> list[Outcome]:
        rows = self._db.execute("SELECT record FROM outcomes ORDER BY rowid")
        return [msgspec.msgpack.decode(record, type=Outcome) for (record,) in rows]

    def progress(self, actor: str, episode: int) -> list[float]:
        query = "SELECT progress FROM labels WHERE actor = ? AND episode = ? ORDER BY tick"
        return [progress for (progress,) in self._db.execute(query, (actor, episode))]

    def next_episode(self, actor: str) -> int:
        query = "SELECT coalesce(max(episode) + 1, 0) FROM ticks WHERE actor = ?"
        return self._db.execute(query, (actor,)).fetchone()[0]

    def close(self) -> None:
        self._db.close()
