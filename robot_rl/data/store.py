"""The episode store: every tick, outcome and label of a run, in one SQLite file. See docs/formats.md."""

import errno
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import safetensors.numpy

from robot_rl.core.bounds import Count
from robot_rl.core.errors import InputError
from robot_rl.core.types import Array, Outcome, Tick
from robot_rl.data.arrays import read_arrays
from robot_rl.data.files import require_format
from robot_rl.data.run import RunFolder

FORMAT, _WITH_VIDEO = 1, 2
IMPORTED, SIMULATED = "import-", "import-simulated-"
"""How the actor's name of an imported episode begins, and that of one which was given as simulated."""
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
_LEARNERS_SCHEMA = """
BEGIN;
CREATE TABLE run (id TEXT NOT NULL);
CREATE TABLE turns (actor TEXT, turn INTEGER, first_episode INTEGER NOT NULL, PRIMARY KEY (actor, turn));
CREATE TABLE embeddings (actor TEXT, episode INTEGER, record BLOB NOT NULL, PRIMARY KEY (actor, episode));
INSERT INTO run VALUES ('{}');
COMMIT;
"""
_VIDEO_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE videos (actor TEXT, episode INTEGER, first INTEGER, camera TEXT, length INTEGER NOT NULL,
                     content BLOB NOT NULL, PRIMARY KEY (actor, episode, first, camera));
CREATE TABLE originals AS SELECT DISTINCT actor, episode FROM ticks;
PRAGMA user_version = {_WITH_VIDEO};
COMMIT;
"""
_PAGES_AT_A_TIME = 1024
_DISK = {sqlite3.SQLITE_FULL: errno.ENOSPC} | dict.fromkeys(
    (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY), errno.EIO
)

type Label = tuple[str, int, int, float, bool, int]
"""Actor, episode, tick, progress, guarded done, and the version of the reward model."""


class Video(NamedTuple):
    """One camera's frames of `length` ticks from `first` on, as the `content` of an MP4 file."""

    camera: str
    first: int
    length: int
    content: bytes


class EpisodeStore:
    """Ticks and outcomes are on disk when the call that adds them returns.

    Trouble with the disk is an `OSError`, after which the call may be repeated. Damage is an `InputError`.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._checked(), ExitStack() as failing:
            self._db = failing.enter_context(closing(sqlite3.connect(path)))  # Left open, it may keep a lock.
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self._db.execute("PRAGMA journal_mode = WAL")
                try:
                    self._db.executescript(_SCHEMA)
                except sqlite3.OperationalError:
                    self._db.rollback()
                    if not self._version():  # Or else another process has just made it.
                        raise
            if (version := self._version()) != FORMAT:
                require_format(path, version, _WITH_VIDEO)
            self._db.execute("PRAGMA secure_delete = FAST")
            self._db.execute("PRAGMA synchronous = FULL")
            failing.pop_all()

    def identity(self) -> str:
        """The first learner to ask gives the run its id, by which actors know their spools.

        A copy of a run that is still there gets a new one, or it would take the original's spools.
        """
        if not self._all("SELECT 1 FROM sqlite_master WHERE name = 'run'", int):
            with self._checked():
                self._db.executescript(_LEARNERS_SCHEMA.format(secrets.token_hex(8)))
        self._change("CREATE TABLE IF NOT EXISTS home (path BLOB NOT NULL)")
        here, homes = (
            self._path.resolve(),
            [Path(os.fsdecode(p)) for p in self._all("SELECT path FROM home", bytes)],
        )
        known = "".join(self._all("SELECT id FROM run", str))
        if homes == [here]:
            return known
        copied = any(os.path.isfile(home) and not home.samefile(here) for home in homes)  # noqa: PTH113
        own = secrets.token_hex(8) if copied else known
        with self._checked(), self._db:
            self._db.execute("UPDATE run SET id = ?", [own])
            self._db.execute("DELETE FROM home")
            self._db.execute("INSERT INTO home VALUES (?)", [os.fsencode(here)])
        for spool in RunFolder(here.parent).spool.glob(f"{known}-*") if copied else ():
            spool.rename(spool.with_name(spool.name.replace(known, own, 1)))  # These were copied with it.
        return own

    def add_connection(self, actor: str, connection_id: int, first_episode: int) -> None:
        self._change("INSERT OR IGNORE INTO turns VALUES (?, ?, ?)", actor, connection_id, first_episode)

    def connection_ids(self) -> list[tuple[str, int]]:
        """The actor and the first episode of each connection, in the order of their ids."""
        return list(self._rows("SELECT actor, first_episode FROM turns ORDER BY turn", tuple[str, Count]))

    def add_tick(self, *ticks: Tick, videos: Sequence[Video] = ()) -> bool:
        """All or none, with one sync. A tick that is already stored stays as it is; False if all were.

        `videos` have the frames that ticks of one episode lack.
        """
        rows = ((tick.actor, tick.episode, tick.index, msgspec.msgpack.encode(tick)) for tick in ticks)
        with self._checked(), self._db:
            self._add_videos(ticks, videos)
            return bool(
                self._db.executemany("INSERT OR IGNORE INTO ticks VALUES (?, ?, ?, ?)", rows).rowcount
            )

    def allow_video(self) -> None:
        """Raise the format to 2. The episodes so far are `originals`, whose frames stay as they are."""
        if self._version() == FORMAT:
            with self._checked():
                self._db.executescript(_VIDEO_SCHEMA)

    def replace_by_video(self, ticks: Sequence[Tick], videos: Sequence[Video]) -> None:
        """Stored ticks of one episode, now without the frames that the `videos` have. All or none."""
        rows = ((msgspec.msgpack.encode(tick), tick.actor, tick.episode, tick.index) for tick in ticks)
        with self._checked(), self._db:
            self._add_videos(ticks, videos)
            self._db.executemany(
                "UPDATE ticks SET record = ? WHERE actor = ? AND episode = ? AND tick = ?", rows
            )

    def videos(self, actor: str, episode: int, tick: int | None = None) -> list[Video]:
        """Those of the episode that have the `tick`, or else all."""
        if self._version() == FORMAT:
            return []
        query = """SELECT camera, first, length, content FROM videos WHERE actor = ? AND episode = ?
                   AND coalesce(? BETWEEN first AND first + length - 1, TRUE)"""
        return list(self._rows(query, Video, actor, episode, tick))

    def without_video(self) -> dict[tuple[str, int], range]:
        """The ticks of each episode that no video has yet, apart from those of the originals."""
        if self._version() == FORMAT:
            return {}
        query = "SELECT actor, episode, max(first + length) FROM videos GROUP BY actor, episode"
        done = {(actor, episode): end for actor, episode, end in self._rows(query, tuple[str, int, int])}
        originals = set(self._rows("SELECT actor, episode FROM originals", tuple[str, int]))
        return {key: range(done.get(key, 0), n) for key, n in self.lengths().items() if key not in originals}

    def shrink(self) -> bool:
        """Give some of the file's unused room back. False if there was none to give."""
        before = self._all("PRAGMA page_count", int)
        with self._checked():
            self._db.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_A_TIME})")
        return self._all("PRAGMA page_count", int) < before

    def set_embeddings(self, actor: str, episode: int, embeddings: Array) -> None:
        record = safetensors.numpy.save({"embeddings": embeddings})
        self._change("INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?)", actor, episode, record)

    def embeddings(self, actor: str, episode: int) -> Array | None:
        found = self._all(
            "SELECT record FROM embeddings WHERE actor = ? AND episode = ?", bytes, actor, episode
        )
        return read_arrays(found[0]).get("embeddings") if found else None

    def add_outcome(self, outcome: Outcome) -> bool:
        row = outcome.actor, outcome.episode, msgspec.msgpack.encode(outcome)
        return self._change("INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?)", *row)

    def replace_outcome(self, outcome: Outcome) -> bool:
        """False if the episode has none yet."""
        row = msgspec.msgpack.encode(outcome), outcome.actor, outcome.episode
        return self._change("UPDATE outcomes SET record = ? WHERE actor = ? AND episode = ?", *row)

    def set_labels(self, labels: Iterable[Label]) -> None:
        with self._checked(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?)", labels)

    def ticks(self) -> Iterator[Tick]:
        """In order of arrival."""
        return self._records("SELECT record FROM ticks ORDER BY rowid", Tick)

    def episode(self, actor: str, episode: int) -> Iterator[Tick]:
        query = "SELECT record FROM ticks WHERE actor = ? AND episode = ? ORDER BY tick"
        return self._records(query, Tick, actor, episode)

    def tick(self, actor: str, episode: int, index: int) -> Tick:
        query = "SELECT record FROM ticks WHERE actor = ? AND episode = ? AND tick = ?"
        for tick in list(self._records(query, Tick, actor, episode, index)):
            return tick
        raise InputError(f"tick {index} is not stored")

    def lengths(self) -> dict[tuple[str, int], int]:
        """How many ticks are stored, by actor and episode, in the order in which the episodes began."""
        query = "SELECT actor, episode, count(*) FROM ticks GROUP BY actor, episode ORDER BY min(rowid)"
        return {(actor, episode): count for actor, episode, count in self._rows(query, tuple[str, int, int])}

    def labels(self, actor: str, episode: int) -> list[Label]:
        query = "SELECT * FROM labels WHERE actor = ? AND episode = ? ORDER BY tick"
        return list(self._rows(query, tuple[str, int, int, float, bool, int], actor, episode))

    def outcomes(self) -> list[Outcome]:
        return list(self._records("SELECT record FROM outcomes ORDER BY rowid", Outcome))

    def progress(self, actor: str, episode: int) -> list[float]:
        return [label[3] for label in self.labels(actor, episode)]

    def next_episode(self, actor: str) -> int:
        return self._all("SELECT coalesce(max(episode) + 1, 0) FROM ticks WHERE actor = ?", int, actor)[0]

    def close(self) -> None:
        self._db.close()

    def _version(self) -> int:
        return self._all("PRAGMA user_version", int)[0]

    def _add_videos(self, ticks: Sequence[Tick], videos: Sequence[Video]) -> None:
        for video in videos:
            row = ticks[0].actor, ticks[0].episode, video.first, video.camera, video.length, video.content
            self._db.execute("INSERT OR IGNORE INTO videos VALUES (?, ?, ?, ?, ?, ?)", row)

    def _change(self, statement: str, *values: object) -> bool:
        with self._checked(), self._db:
            return bool(self._db.execute(statement, values).rowcount)

    def _rows(self, query: str, kind: Any, *values: object) -> Iterator[Any]:
        with self._checked():
            for row in self._db.execute(query, values):
                yield msgspec.convert(row, kind, strict=False)

    def _all(self, query: str, kind: Any, *values: object) -> list[Any]:
        return [value for (value,) in self._rows(query, tuple[kind], *values)]

    def _records[Record](self, query: str, kind: type[Record], *values: object) -> Iterator[Record]:
        with self._checked():
            for (record,) in self._db.execute(query, values):
                yield msgspec.msgpack.decode(record if isinstance(record, bytes) else b"", type=kind)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            if number := _DISK.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
                raise OSError(number, str(error), str(self._path)) from error
            raise InputError(f"{self._path} is not an episode store, or is damaged: {error}") from error
