"""The episodes of a run, read one tick at a time."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Images, Judge, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.frame_reader import FrameReader
from robot_rl.data.lerobot.metadata import episode_name
from robot_rl.data.run import RunFolder
from robot_rl.data.selection import select_cameras, select_indices
from robot_rl.data.store import EpisodeStore, Label, Video


@dataclass
class RunEpisode:
    """A `Recording` that reads its ticks and reward labels from a run's episode store on demand."""

    name: str
    instruction: str
    length: int
    success: bool | None
    demonstration: bool
    unassisted: bool
    """It succeeded with no help."""
    judge: Judge
    ended_early: bool
    """By the operator or the learned done, and not by the time limit."""
    _run: RunFolder = field(repr=False)
    _spec: RobotSpec = field(repr=False)
    _key: tuple[str, int] = field(repr=False)

    @property
    def index(self) -> int:
        return self._key[1]

    def frames(
        self, indices: Sequence[int] | None = None, cameras: Sequence[str] | None = None
    ) -> Iterator[Images]:
        known = {camera.name: camera for camera in self._spec.cameras}
        spec = replace(self._spec, cameras=tuple(known[name] for name in select_cameras(known, cameras)))
        return self._decode(spec, select_indices(self.name, self.length, indices))

    def ticks(self) -> Iterator[Tick]:
        with _reading(self._run, self.name) as store:
            for index in range(self.length):
                yield store.tick(*self._key, index)

    def labels(self) -> list[Label]:
        with _reading(self._run, self.name) as store:
            return store.labels(*self._key)

    def videos(self) -> list[Video]:
        """They have the frames that the `ticks` read before this call lack."""
        with _reading(self._run, self.name) as store:
            return store.videos(*self._key)

    def _decode(self, spec: RobotSpec, indices: Iterable[int]) -> Iterator[Images]:
        reader = FrameReader(self._run.store)
        with _reading(self._run, self.name) as store:
            for index in indices:
                yield reader.images(spec, store.tick(*self._key, index))


@dataclass(frozen=True)
class Run:
    """The robot and the finished episodes of a run, and what is wrong with each of the others."""

    spec: RobotSpec
    episodes: list[RunEpisode]
    """In the order in which they began, without those that the operator discarded."""
    broken: dict[str, str]


def read_run(run: RunFolder) -> Run:
    run.require_store()
    if not Bundle.exists(run.bundle):
        raise InputError(
            f"{run.root} has no bundle yet to describe its robot; stopping its learner saves one"
        )
    spec, episodes, broken = Bundle.load(run.bundle).spec, [], {}
    with _reading(run, "the list of episodes") as store:
        # Outcomes first: a learner may be adding to the store, and an outcome follows its ticks.
        outcomes = {(outcome.actor, outcome.episode): outcome for outcome in store.outcomes()}
        for key, length in store.lengths().items():
            name, outcome = f"{key[0]}/{episode_name(key[1])}", outcomes.get(key)
            if outcome is None:
                broken[name] = "it has no outcome: it was interrupted, or is still running"
            elif outcome.discarded:
                continue
            elif length != outcome.ticks + 1:
                broken[name] = f"{length} of its {outcome.ticks + 1} ticks are stored"
            else:
                try:
                    instruction = store.tick(*key, 0).instruction
                except (InputError, msgspec.DecodeError) as error:
                    broken[name] = f"its first tick cannot be read: {error}"
                    continue
                episodes.append(
                    RunEpisode(
                        name,
                        instruction,
                        length,
                        outcome.verdict,
                        outcome.demonstration,
                        outcome.unassisted_success,
                        outcome.judge,
                        outcome.operator_ended or outcome.terminated,
                        run,
                        spec,
                        key,
                    )
                )
    return Run(spec, episodes, broken)


@contextmanager
def _reading(run: RunFolder, what: str) -> Iterator[EpisodeStore]:
    with closing(EpisodeStore(run.store)) as store:
        try:
            yield store
        except (InputError, sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise InputError(f"{what}: {run.store}: {error}") from error
