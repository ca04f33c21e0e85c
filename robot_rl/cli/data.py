"""The `data` commands. Each imports only what it needs, so that `data info` does not wait for torch."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from robot_rl.core.errors import InputError
from robot_rl.data.overview import Overview, first_cause, overview
from robot_rl.data.recordings import open_recordings
from robot_rl.reporting.wording import count_of


def run(arguments: Namespace, overrides: Mapping[str, Any], announce: Callable[[object, str], None]) -> None:
    if arguments.command == "data import":
        from robot_rl.jobs.data_import import import_dataset
        from robot_rl.recipes.loader import load_recipe

        found, added = import_dataset(arguments.path, load_recipe(arguments.recipe, overrides), arguments.out)
        announce(asdict(found) | {"added": added}, f"{_describe(found)}\nNew in {arguments.out}: {added}")
    elif arguments.command == "data export":
        from robot_rl.jobs.data_export import export_run

        found = export_run(arguments.run, arguments.out)
        announce(found, f"{_describe(found)}\nDataset: {arguments.out}")
    else:
        source = open_recordings(arguments.path)
        if source.broken and not source.episodes:
            raise InputError(
                f"{arguments.path} has no episode that can be read: {first_cause(source.broken)}"
            )
        found = overview(source.episodes, source.cameras, source.rate_hz, source.broken)
        announce(found, _describe(found))


def _describe(found: Overview) -> str:
    return "\n".join(
        [
            f"{count_of(found.episodes, 'episode')}, "
            f"{count_of(found.frames, 'frame')} at {found.rate_hz:g} Hz",
            f"Cameras: {', '.join(found.cameras) or 'none'}",
            *(f"Task: {task}" for task in found.tasks),
            *(f"Left out {name}: {cause}" for name, cause in found.broken.items()),
        ]
    )
