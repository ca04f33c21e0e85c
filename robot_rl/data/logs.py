"""The states and commands of a run's or a dataset's episodes, checked against a robot."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.core.types import Array
from robot_rl.data.hub import locate_dataset
from robot_rl.data.lerobot.dataset import DatasetEpisode, read_dataset
from robot_rl.data.lerobot.info import Info
from robot_rl.data.lerobot.matching import require_fit, states_and_actions
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode, read_run


@dataclass(frozen=True)
class Log:
    """One episode's states, its executed actions and whether a person chose each, with a row a tick."""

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
        return [(episode, partial(run_log, episode, spec)) for episode in run.episodes], dict(run.broken)
    dataset = read_dataset(locate_dataset(source), [camera.name for camera in spec.cameras])
    require_fit(source, dataset.info, spec)
    return [(e, partial(_dataset_log, e, dataset.info, spec)) for e in dataset.episodes], dict(dataset.broken)


def run_log(episode: RunEpisode, spec: RobotSpec) -> Log:
    """A tick in which the robot was held for a faulty reading has the nearest sound state, and a hold."""
    if episode.length < 2:
        raise InputError("one frame shows no step")
    ticks = [(tick.state, tick.executed, tick.control) for tick in episode.ticks()]
    states = np.array([state for state, _, _ in ticks], np.float32)
    sound: Array = np.isfinite(states).min(axis=1)
    for index, (_, executed, control) in enumerate(ticks):
        whole = sound[index] and executed is not None and np.isfinite(executed).all()
        if not whole and (control != "hold" or not sound.any()):
            raise InputError(f"tick {index} has no finite state and command")
    states = states[np.maximum.accumulate(np.where(sound, np.arange(len(sound)), sound.argmax()))]
    holds = MotionModel(spec).hold(states)
    sent = [executed or hold for (_, executed, _), hold in zip(ticks, holds, strict=True)]
    return Log(states, np.array(sent, np.float32), np.array([control == "human" for _, _, control in ticks]))


def _dataset_log(episode: DatasetEpisode, info: Info, spec: RobotSpec) -> Log:
    return Log(*states_and_actions(episode, info, spec), episode.human)
