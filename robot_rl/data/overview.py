"""What `data info`, `import` and `export` say about a set of episodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from robot_rl.data.recordings import Recording


@dataclass(frozen=True)
class Overview:
    """The size, cameras and instructions of a set of episodes, for a command to print."""

    episodes: int
    frames: int
    cameras: list[str]
    tasks: list[str]
    rate_hz: float
    broken: dict[str, str]
    """The cause for each episode that is left out of the counts, by name."""


def overview(
    episodes: Sequence[Recording], cameras: Iterable[str], rate_hz: float, broken: Mapping[str, str]
) -> Overview:
    frames = sum(episode.length for episode in episodes)
    tasks = list(dict.fromkeys(episode.instruction for episode in episodes))
    return Overview(len(episodes), frames, list(cameras), tasks, rate_hz, dict(sorted(broken.items())))


def first_cause(broken: Mapping[str, str]) -> str:
    """Why there is no episode to use."""
    return next((f"{name}: {cause}" for name, cause in broken.items()), "it has none")


def cause_of(episode: Recording, error: Exception) -> str:
    """What goes under the episode's name in `broken`, which need not say that name again."""
    return str(error).removeprefix(f"{episode.name}: ")
