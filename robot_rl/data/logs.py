"""The states and commands of a run's or a dataset's episodes, checked against a robot."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.core.types import Array
from robot_rl.data.dataset import DatasetEpisode, read_dataset
from robot_rl.data.dataset_metadata import INTERVENTION, Info
from robot_rl.data.fitting import require_fit, states_and_actions
from robot_rl.data.hub import locate_dataset
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode, read_run


@dataclass(frozen=True)
class Log:
    states: Array
    executed: Array
    human: Array


type Logged = tuple[RunEpisode | DatasetEpisode, Callable[[], Log]]
"""An episode, and a function that reads its log or says what is wrong with it."""


def open_logs(source: str, spec: RobotSpec) -> tuple[list[Logged], dict[str, str]]:
    """Also gives what is wrong with each episode that is already known to be broken."""
    folder = RunFolder(Path(source).expanduser().absolute())
    if folder.store.is_file():
        run = read_run(folder)
        require_match(run.spec, spec, f"the run {source}")
        return [(episode, partial(_run_log, episode)) for episode in run.episodes], dict(run.broken)
    dataset = read_dataset(locate_dataset(source))
    require_fit(source, dataset.info, spec)
    return [(e, partial(_dataset_log, e, dataset.info, spec)) for e in dataset.episodes], dict(dataset.broken)


def _run_log(episode: RunEpisode) -> Log:
    if episode.length < 2:
        raise InputError("one frame shows no step")
    rows = []
    for tick in episode.ticks():
        if tick.executed is None or not np.isfinite([*tick.state, *tick.executed]).all():
            raise InputError(f"tick {tick.index} has no finite state and command")
        rows.append((tick.state, tick.executed, tick.control == "human"))
    states, executed, human = zip(*rows, strict=True)
    return Log(np.array(states, np.float32), np.array(executed, np.float32), np.array(human))


def _dataset_log(episode: DatasetEpisode, info: Info, spec: RobotSpec) -> Log:
    """Only our own exports tell demonstrations from practice, and they have the takeover flags."""
    human: Array = np.full(episode.length, episode.demonstration)
    if INTERVENTION in info.features and not episode.demonstration:
        human = episode.numbers(INTERVENTION)[:, 0] > 0
    return Log(*states_and_actions(episode, info, spec), human)
