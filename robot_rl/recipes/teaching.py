"""A run or a LeRobot dataset as demonstrations for fine-tuning: which of its ticks are worth imitating."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from robot_rl.console.terminal import progress
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.core.types import Array
from robot_rl.data.dataset import DatasetEpisode, read_dataset
from robot_rl.data.dataset_metadata import INTERVENTION, Info
from robot_rl.data.fitting import require_fit, require_size, states_and_actions
from robot_rl.data.frame_cache import FrameCache
from robot_rl.data.hub import locate_dataset
from robot_rl.data.overview import cause_of, first_cause
from robot_rl.data.recordings import Recording
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode, read_run
from robot_rl.policies.lessons import Demonstrations


@dataclass(frozen=True)
class _Log:
    states: Array
    executed: Array
    human: Array


type _Source = list[tuple[Recording, Callable[[], _Log]]]


@contextmanager
def open_demonstrations(
    source: str, spec: RobotSpec, scratch: Path
) -> Iterator[tuple[Demonstrations, dict[str, str]]]:
    """Also gives what is wrong with each episode that could not be read. Frames are cached in `scratch`."""
    episodes, broken = _open(source, spec)
    motion = MotionModel(spec)
    logs: list[_Log] = []
    taught: list[Array] = []
    instructions: list[str] = []
    with ExitStack() as stack:
        frames = {c.name: stack.enter_context(closing(FrameCache(spec, c, scratch))) for c in spec.cameras}
        with progress("Reading", len(episodes)) as show:
            for count, (episode, read) in enumerate(episodes, 1):
                try:
                    log = read()
                    if (chosen := worth_imitating(episode, log.executed, log.human, motion)).any():
                        _cache(episode, spec, frames, len(instructions))
                        logs, taught = [*logs, log], [*taught, chosen]
                        instructions += [episode.instruction] * episode.length
                except InputError as error:
                    broken[episode.name] = cause_of(episode, error)
                show(count, "")
        if not logs:
            cause = first_cause(broken) if broken else "none succeeded or had a correction"
            raise InputError(f"{source} has no episode to learn from: {cause}")
        executed, chosen = np.concatenate([log.executed for log in logs]), np.concatenate(taught)
        states = np.concatenate([log.states for log in logs])
        numbers = np.repeat(range(len(logs)), [len(log.states) for log in logs])
        yield (
            Demonstrations(frames, instructions, states, executed, executed, chosen, ~chosen, numbers),
            broken,
        )


def worth_imitating(episode: Recording, executed: Array, human: Array, motion: MotionModel) -> Array:
    """What a person did, unless the demonstration failed, and the policy's way from its last help to success.

    A wait for a chunk is nobody's choice, and a policy that imitated it would learn to stall.
    """
    if episode.demonstration:
        return human & (episode.success is not False)
    waiting = (executed == motion.hold_after(np.concatenate([executed[:1], executed[:-1]]))).all(axis=1)
    helped_later = human[::-1].cumsum()[::-1] > 0
    return human | (~helped_later & ~waiting & bool(episode.success))


def _cache(episode: Recording, spec: RobotSpec, frames: Mapping[str, FrameCache], start: int) -> None:
    for cache in frames.values():
        cache.truncate(start)  # An episode that broke part of the way may have left some.
    for images in episode.frames(cameras=list(frames)):
        require_size(images, spec)
        for name, cache in frames.items():
            cache.append(images[name])


def _open(source: str, spec: RobotSpec) -> tuple[_Source, dict[str, str]]:
    folder = RunFolder(Path(source).expanduser().absolute())
    if folder.store.is_file():
        run = read_run(folder)
        require_match(run.spec, spec, f"the run {source}")
        return [(episode, partial(_run_log, episode)) for episode in run.episodes], dict(run.broken)
    dataset = read_dataset(locate_dataset(source))
    require_fit(source, dataset.info, spec)
    return [(e, partial(_dataset_log, e, dataset.info, spec)) for e in dataset.episodes], dict(dataset.broken)


def _run_log(episode: RunEpisode) -> _Log:
    rows = []
    for tick in episode.ticks():
        if tick.executed is None or not np.isfinite([*tick.state, *tick.executed]).all():
            raise InputError(f"tick {tick.index} has no finite state and command")
        rows.append((tick.state, tick.executed, tick.control == "human"))
    states, executed, human = zip(*rows, strict=True)
    return _Log(np.array(states, np.float32), np.array(executed, np.float32), np.array(human))


def _dataset_log(episode: DatasetEpisode, info: Info, spec: RobotSpec) -> _Log:
    """Only our own exports tell demonstrations from practice, and they have the takeover flags."""
    flagged = INTERVENTION in info.features and not episode.demonstration
    human = (
        episode.numbers(INTERVENTION)[:, 0] > 0 if flagged else np.full(episode.length, episode.demonstration)
    )
    return _Log(*states_and_actions(episode, info, spec), human)
