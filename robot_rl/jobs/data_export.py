"""A run's episodes as a LeRobot dataset, with their rewards and takeovers. See docs/datasets.md."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.data.lerobot.info import DEMONSTRATION, INTERVENTION, JUDGED, POSITION, SUCCESS
from robot_rl.data.lerobot.writer import Row, new_dataset
from robot_rl.data.logs import run_log
from robot_rl.data.overview import Overview, cause_of, first_cause, overview
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode, read_run
from robot_rl.hardware.lerobot_robot import LeRobotRobot
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.reward_models.shaping import shaped_return
from robot_rl.runtime.runs import recipe_as_run

_log = logging.getLogger(__name__)
_FLAGS = dict.fromkeys((INTERVENTION, DEMONSTRATION, JUDGED, SUCCESS), "bool")
_LABELS = {"progress": "float32", "next.reward": "float32", "next.done": "bool"}


def export_run(folder: Path, out: Path) -> Overview:
    """Episodes that cannot be exported are named in the result, and the others are written."""
    source = RunFolder(folder.resolve())
    run = read_run(source)
    recipe, broken, exported = recipe_as_run(source), dict(run.broken), []
    labelled = any(episode.labels() for episode in run.episodes)
    if run.episodes and not labelled:
        _log.warning("no reward model has labelled this run, so the export lacks %s", ", ".join(_LABELS))
    with (
        new_dataset(out, _as_lerobot(run.spec, recipe), _FLAGS | _LABELS if labelled else _FLAGS) as writer,
        progress("Exporting", len(run.episodes)) as show,
    ):
        for count, episode in enumerate(run.episodes, 1):
            try:
                writer.add_episode(_rows(episode, run.spec, _rewards(episode, recipe) if labelled else {}))
                exported.append(episode)
            except InputError as error:
                broken[episode.name] = cause_of(episode, error)
            show(count, "")
        if not exported:
            raise InputError(f"{folder} has no episode to export: {first_cause(broken)}")
    return overview(exported, (camera.name for camera in run.spec.cameras), run.spec.rate_hz, broken)


def _as_lerobot(spec: RobotSpec, recipe: Recipe) -> RobotSpec:
    """One of LeRobot's robots goes by LeRobot's names, so that its tools can replay the dataset."""
    if recipe.robot.name != f"{LeRobotRobot.__module__}:{LeRobotRobot.__name__}":
        return spec
    return replace(
        spec,
        name=LeRobotRobot.lerobot_type(**recipe.robot.options),
        state=tuple(replace(c, name=c.name + POSITION) for c in spec.state),
        action=tuple(replace(c, name=c.name + POSITION, measured=c.measured + POSITION) for c in spec.action),
    )


def _rewards(episode: RunEpisode, recipe: Recipe) -> dict[str, Array]:
    labels = episode.labels()
    if len(labels) != episode.length:
        raise InputError(
            f"{len(labels)} of its {episode.length} ticks have labels; resuming the run labels all"
        )
    potential = np.array([value for *_, value, _, _ in labels])
    done = np.array([flag for *_, flag, _ in labels], bool)
    gamma, weight = recipe.learner.gamma, recipe.practice.shaping
    reward = shaped_return(potential[:-1], potential[1:], done[1:], np.ones(len(done) - 1), gamma, weight)
    # As in replay, nothing is earned from a tick that is done already, or from the final observation.
    return {
        "progress": potential,
        "next.reward": np.append(np.where(done[:-1], 0.0, reward), 0.0),
        "next.done": np.append(done[1:] | done[:-1], True),
    }


def _rows(episode: RunEpisode, spec: RobotSpec, rewards: dict[str, Array]) -> Iterator[Row]:
    log = run_log(episode, spec)
    for tick, images in zip(episode.ticks(), episode.frames(), strict=True):
        flags = {
            INTERVENTION: tick.control == "human",
            DEMONSTRATION: episode.demonstration,
            JUDGED: episode.success is not None and episode.judge == "operator",
            SUCCESS: bool(episode.success) and tick.index == episode.length - 1,
        }
        scalars = flags | {key: values[tick.index] for key, values in rewards.items()}
        yield Row(
            images,
            log.states[tick.index].tolist(),
            log.executed[tick.index].tolist(),
            tick.instruction,
            scalars,
        )
