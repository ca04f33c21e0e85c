"""Recorded episodes as a reward model sees them: its cameras, at its rate."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain

import numpy as np

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.protocols import RewardModel
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Array, Images, LabelledEpisode
from robot_rl.data.frames import fingerprint
from robot_rl.data.overview import cause_of, first_cause
from robot_rl.data.recordings import Recording, open_recordings
from robot_rl.reporting.terminal import progress
from robot_rl.reward_models.training.mismatch import spaced

_FEWEST_FRAMES = 30
"""A short episode is sampled faster than the rate, up to this many frames."""


class RewardDataset:
    """An episode that fails is put among the `broken`, and the others go on."""

    def __init__(self, source: str) -> None:
        self.source, self._recordings = source, open_recordings(source)
        self.episodes, self.broken = self._recordings.episodes, dict(self._recordings.broken)
        self._cameras: dict[str, str] = {}
        self._rate_hz = self._recordings.rate_hz
        if not self._recordings.cameras:
            raise InputError(f"{source} has no camera")
        self._require_some(self.episodes)

    def describe(self, cameras: Sequence[str], rate_hz: float) -> RobotSpec:
        """A robot that has these cameras, or all of them, and nothing else."""
        names = self._known(cameras) or self._recordings.cameras

        def sizes(episode: Recording) -> tuple[Camera, ...]:
            [first] = episode.frames([0], names)
            return tuple(Camera(name, first[name].shape[1], first[name].shape[0]) for name in names)

        with closing(self._each(self.episodes, sizes)) as found:
            return RobotSpec("recordings", min(rate_hz, self._recordings.rate_hz), "", (), (), next(found)[1])

    def present_as(self, spec: RobotSpec, cameras: Sequence[str]) -> None:
        """`cameras` stand for the spec's, in order. Without any, names must match, or each side have one."""
        wanted, has = [camera.name for camera in spec.cameras], self._recordings.cameras
        chosen = self._known(cameras) or (has if len(has) == len(wanted) == 1 else wanted)
        if len(chosen) != len(wanted) or not set(chosen) <= set(has):
            raise InputError(
                f"the reward model looks through {', '.join(wanted)}, and {self.source} has "
                f"{', '.join(has)}; give one --camera for each of the model's, in its order"
            )
        self._cameras, self._rate_hz = dict(zip(wanted, chosen, strict=True)), spec.rate_hz

    def indices(self, episode: Recording) -> list[int]:
        return spaced(
            episode.length,
            max(_FEWEST_FRAMES, round(episode.length * self._rate_hz / self._recordings.rate_hz)),
        )

    def frames(self, episode: Recording, indices: Sequence[int]) -> Iterator[Images]:
        for images in episode.frames(indices, list(self._cameras.values())):
            yield {name: images[source] for name, source in self._cameras.items()}

    def embed(self, model: RewardModel, episode: Recording, indices: Sequence[int]) -> Array:
        return embed(model, self.frames(episode, indices), episode.instruction)

    def fingerprint(self, episode: Recording) -> str:
        [first] = self.frames(episode, [0])
        return fingerprint(first.values(), episode.length)

    def labelled(self, episode: Recording, embeddings: Array, taught: Array | None = None) -> LabelledEpisode:
        """`embeddings` are of the frames at `indices`. A recording does not say what ended its practice."""
        return LabelledEpisode(
            embeddings,
            episode.success is not False,
            episode.demonstration,
            taught=taught,
            rate_hz=self._recordings.rate_hz * len(embeddings) / episode.length,
            timed_out=not episode.demonstration,
        )

    def each[Result](
        self, title: str, episodes: Sequence[Recording], job: Callable[[Recording], Result]
    ) -> list[tuple[Recording, Result]]:
        results = []
        with progress(title, len(episodes)) as show:
            for result in self._each(episodes, job):
                results.append(result)
                show(len(results), "")
        return results

    def _each[Result](
        self, episodes: Sequence[Recording], job: Callable[[Recording], Result]
    ) -> Generator[tuple[Recording, Result]]:
        for episode in episodes:
            try:
                yield episode, job(episode)
            except InputError as error:
                self.broken[episode.name] = cause_of(episode, error)
        self._require_some([episode for episode in episodes if episode.name not in self.broken])

    def _require_some(self, episodes: Sequence[Recording]) -> None:
        if not episodes:
            raise InputError(f"{self.source} has no usable episode: {first_cause(self.broken)}")

    def _known(self, cameras: Sequence[str]) -> Sequence[str]:
        for name in set(cameras) - set(self._recordings.cameras):
            raise unknown("camera", name, self._recordings.cameras)
        return list(dict.fromkeys(cameras))


def embed(model: RewardModel, frames: Iterator[Images], instruction: str) -> Array:
    first = next(frames)
    return np.array(list(map(model.watch(first, instruction), chain([first], frames))))
