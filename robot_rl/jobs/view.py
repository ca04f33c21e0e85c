"""A run's episodes in Rerun, one recording each. See docs/watching.md."""

import logging
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.threads import use_one_thread
from robot_rl.data.overview import cause_of, first_cause
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode, read_run
from robot_rl.reporting.terminal import progress
from robot_rl.runtime.runs import require_absent
from robot_rl.runtime.stored_critics import StoredCritics, load_stored_critics

_log = logging.getLogger(__name__)
_LATEST = 10
"""Episodes that are shown unless some are named."""
_CHOICE = re.compile(r"(?:(?P<actor>.+)/)?(?:episode_)?(?P<first>[0-9]{1,18})(?:-(?P<last>[0-9]{1,18}))?")


@dataclass(frozen=True)
class Viewed:
    """The episodes that were written or shown, and what is wrong with each that was left out."""

    episodes: list[str]
    files: list[str]
    """Empty if the viewer was opened."""
    updates: int | None
    """Of the critics that gave Q. None if there is no Q."""
    broken: dict[str, str]


def view(folder: Path, choices: Sequence[str] = (), out: Path | None = None) -> Viewed:
    """Write the chosen episodes into `out`, or else show them until the viewer is closed."""
    if not find_spec("rerun"):
        raise InputError("view needs Rerun; in a checkout, run: pip install -c constraints.txt '.[rerun]'")
    if out and out.suffix == ".rrd":
        raise InputError(f"--out is a folder, which gets a .rrd file for each episode; not {out}")
    if not (out or sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError(
            "there is no display for Rerun's viewer; give --out DIR, and open its files elsewhere"
        )
    source = RunFolder(folder.resolve())
    run = read_run(source)
    episodes, broken = _choose(run.episodes, run.broken, choices), dict(run.broken)
    critics, written = _critics(source), {}
    use_one_thread()  # A learner may be at work beside it.
    with nullcontext(out) if out else TemporaryDirectory(prefix="robot-rl-") as target:
        paths = [
            Path(target, quote(episode.name.replace("/", "-"), safe="") + ".rrd") for episode in episodes
        ]
        require_absent(*paths)
        Path(target).mkdir(parents=True, exist_ok=True)
        with progress("Reading episodes", len(episodes)) as show:
            for count, (episode, path) in enumerate(zip(episodes, paths, strict=True), 1):
                try:
                    _write(path, source.root.name, run.spec, episode, critics)
                    written[episode.name] = str(path)
                except InputError as error:
                    broken[episode.name] = cause_of(episode, error)
                show(count, "")
        if not written:
            raise InputError(f"no chosen episode can be read: {episodes[0].name}: {broken[episodes[0].name]}")
        if not out:
            _open_viewer(list(written.values()))
    files = list(written.values()) if out else []
    return Viewed(list(written), files, critics.updates if critics else None, broken)


def _choose(episodes: list[RunEpisode], broken: dict[str, str], choices: Sequence[str]) -> list[RunEpisode]:
    if not episodes:
        raise InputError(f"the run has no episode to view: {first_cause(broken)}")
    if not choices:
        return episodes[-_LATEST:]
    names = set()
    for choice in choices:
        if not (found := [episode.name for episode in episodes if _is_chosen(episode.name, choice)]):
            for name in (name for name in broken if _is_chosen(name, choice)):
                raise InputError(f"{name} cannot be viewed: {broken[name]}")
            raise InputError(
                f"the run has no episode {choice}, or it was discarded; "
                f"its first is {episodes[0].name} and its last is {episodes[-1].name}"
            )
        names.update(found)
    return [episode for episode in episodes if episode.name in names]


def _is_chosen(name: str, choice: str) -> bool:
    if choice == "all":
        return True
    if not (asked := _CHOICE.fullmatch(choice)):
        raise InputError(f"--episodes takes a number, a range such as 3-7, ACTOR/3 or all; not {choice!r}")
    actor, _, number = name.rpartition("/episode_")
    first, last = int(asked["first"]), int(asked["last"] or asked["first"])
    return asked["actor"] in (None, actor) and first <= int(number) <= last


def _critics(run: RunFolder) -> StoredCritics | None:
    try:
        return load_stored_critics(run)
    except InputError as error:
        _log.info("The run is shown without Q: %s", error)
        return None


def _write(path: Path, run: str, spec: RobotSpec, episode: RunEpisode, critics: StoredCritics | None) -> None:
    """All of the file, or none."""
    from robot_rl.reporting.rerun import Step, write_recording

    def steps() -> Iterator[Step]:
        labels = {
            index: {"progress": value, "done": done} for _, _, index, value, done, _ in episode.labels()
        }
        assess = critics.begin_episode() if critics else None
        for tick, images in zip(episode.ticks(), episode.frames(), strict=True):
            label = labels.get(tick.index, {})
            yield Step(tick, images, label | (assess(tick, images, label.get("progress")) if assess else {}))

    try:
        write_recording(path, run, _title(episode), spec, episode.length, steps())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _title(episode: RunEpisode) -> str:
    helped = episode.success and not (episode.demonstration or episode.unassisted)
    verdict = {True: "success", False: "failure", None: "not judged"}[episode.success]
    kind = "demonstration, " if episode.demonstration else ""
    actor = episode.name.rpartition("/")[0]
    return f"{episode.index}: {kind}{verdict}{' with help' if helped else ''} ({actor})"


def _open_viewer(files: Sequence[str]) -> None:
    """With CI set, it sends no usage analytics. Its own opt-out would change the user's settings for good."""
    command = [sys.executable, "-P", "-m", "rerun_cli", "--bind", "127.0.0.1", "--new", *files]
    if status := subprocess.run(command, env=os.environ | {"CI": "1"}, stdout=2, check=False).returncode:
        raise InputError(f"Rerun's viewer failed with exit status {status}; --out DIR writes files instead")
