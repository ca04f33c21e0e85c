"""Recorded episodes, whether a run or a LeRobot dataset holds them. See docs/datasets.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from robot_rl.core.types import Images
from robot_rl.data.hub import locate_dataset
from robot_rl.data.lerobot.dataset import read_dataset
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import read_run


class Recording(Protocol):
    """One episode. Its frames stay on disk until they are asked for."""

    name: str
    instruction: str
    length: int
    """Frames."""
    success: bool | None
    """None if the source does not say."""
    demonstration: bool

    def frames(
        self, indices: Sequence[int] | None = None, cameras: Sequence[str] | None = None
    ) -> Iterator[Images]:
        """One at a time, at their native size. `indices` ascend and may repeat; the default is all."""


@dataclass(frozen=True)
class Recordings:
    """The episodes of one run or dataset, with the cameras and the rate that they share."""

    cameras: tuple[str, ...]
    rate_hz: float
    episodes: list[Recording]
    """Those that look whole, in order. Damage inside a frame shows only when it is decoded."""
    broken: dict[str, str]
    """What is wrong with each of the others, by name."""


def open_recordings(source: str) -> Recordings:
    """`source` is a run's folder, a LeRobot dataset's folder or a dataset's id on the Hugging Face Hub."""
    folder = RunFolder(Path(source).expanduser().absolute())
    if folder.store.is_file():
        run = read_run(folder)
        cameras = tuple(camera.name for camera in run.spec.cameras)
        # A reward model is neither trained nor scored on a model's verdicts.
        episodes: list[Recording] = [
            replace(e, success=None, demonstration=False) if e.judge == "model" else e for e in run.episodes
        ]
        return Recordings(cameras, run.spec.rate_hz, episodes, run.broken)
    dataset = read_dataset(locate_dataset(source))
    return Recordings(tuple(dataset.info.cameras), dataset.info.fps, list(dataset.episodes), dataset.broken)
