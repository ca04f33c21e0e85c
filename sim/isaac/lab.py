"""Finding a registered task in Isaac Lab, and starting it."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import gymnasium

from robot_rl.core.errors import InputError, unknown

_AGENT = "rsl_rl_cfg_entry_point"


def use_assets(folder: str) -> None:
    """Have Isaac Lab take every asset from `folder`, and download none."""
    root = Path(folder).expanduser().resolve()
    if not (root / "Isaac").is_dir():
        raise InputError(f"{root} holds no Isaac Lab assets; `make isaac-assets` makes stand-ins")
    loaded = sys.modules.get("isaaclab.utils.assets")
    if loaded and str(root) != loaded.NUCLEUS_ASSET_ROOT_DIR:
        raise InputError(f"Isaac Lab already takes its assets from {loaded.NUCLEUS_ASSET_ROOT_DIR}")
    os.environ["ISAACSIM_ASSET_ROOT"] = os.environ["NEWTON_ASSET_DIR"] = str(root)


def load_task(task: str, overrides: Sequence[str]) -> tuple[str, Any, Any]:
    """The task's name, its config, and its config for RSL-RL or None. `module:Name` imports that first."""
    if importlib.util.find_spec("isaaclab_tasks") is None:
        raise InputError(
            "Isaac Lab is not installed here, and needs an environment of its own; in a checkout, run "
            "`make isaac-install`, then use .venv-isaac/bin/robot-rl"
        )
    from isaaclab_tasks.utils.hydra import resolve_task_config

    module, _, name = task.rpartition(":")
    try:
        importlib.import_module(module or "isaaclab_tasks")
    except ImportError as error:
        raise InputError(f"cannot import the module of the task {task!r}: {error}") from error
    tasks = {
        key: spec.kwargs for key, spec in gymnasium.registry.items() if "env_cfg_entry_point" in spec.kwargs
    }
    if name not in tasks:
        raise unknown("Isaac Lab task", name, tasks)
    # Isaac Lab hands any other kind to Hydra's own command line, which writes folders and exits on errors.
    for override in overrides:
        if "=" not in override or not override.startswith(("env.", "physics=", "renderer=", "presets=")):
            raise InputError(f"the override {override!r} must set env.KEY, physics, renderer or presets")
    try:
        task, agent = resolve_task_config(
            name, _AGENT if _AGENT in tasks[name] else None, overrides=overrides
        )
        return name, task, agent
    except (ValueError, AttributeError, KeyError, ImportError) as error:
        raise InputError(f"Isaac Lab cannot configure {name}: {error}") from error


@contextmanager
def running(name: str, config: Any, scenery: bool = False) -> Iterator[Any]:
    """The environment, with no window. Its `scenery` matters only to cameras."""
    from isaaclab.app import launch_simulation, validate_launch

    if not scenery:
        _drop_scenery(config)
    flags = {"device": config.sim.device, "visualizer": "none"}
    _, needs_kit = validate_launch(config, flags)
    if needs_kit and importlib.util.find_spec("isaacsim") is None:
        raise InputError(f"{name} needs Isaac Sim, which is not installed, for {needs_kit[0]}")
    with ExitStack() as runtime:
        runtime.enter_context(launch_simulation(config, flags))
        try:
            env = gymnasium.make(name, cfg=config).unwrapped
        except FileNotFoundError as error:
            from isaaclab.sim import SimulationContext

            SimulationContext.clear_instance()
            runtime.close()  # Or it would print the traceback.
            raise InputError(f"{name} lacks an asset: {error}") from error
        try:
            yield env
        finally:
            env.close()


def _drop_scenery(config: Any) -> None:
    """Textures and markers, which only a viewer would show and which would have to be downloaded."""
    if hasattr(config.scene, "sky_light"):
        config.scene.sky_light = None
    if terrain := getattr(config.scene, "terrain", None):
        terrain.visual_material = None
    for command in getattr(getattr(config, "commands", None), "__dict__", {}).values():
        if hasattr(command, "debug_vis"):
            command.debug_vis = False
