"""Starting a run in a folder, or going on with the one that is there."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from filelock import FileLock, Timeout
from msgspec.structs import replace

from robot_rl.actor.config import ActorConfig
from robot_rl.core.compare import first_difference
from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.data.bundle import Bundle, Damaged, FolderPart, Part
from robot_rl.data.compression import compress
from robot_rl.data.files import write_atomically
from robot_rl.data.frames import large_cameras
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.parts import ResidualConfig
from robot_rl.recipes.loader import dump_recipe, load_recipe
from robot_rl.recipes.schema import AUTO_KEYS, Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.runtime.limits import keep_limits, with_lower_limits


def recipe_as_run(run: RunFolder) -> Recipe:
    """With the values that the run worked out."""
    recipe = load_recipe(run.recipe)
    return recipe.filled(msgspec.json.decode(run.defaults.read_bytes())) if run.defaults.exists() else recipe


def resumed_recipe(run: RunFolder, recipe: Recipe) -> Recipe:
    """A run that goes on keeps its limits, and its values for the keys that `recipe` leaves to it."""
    if not (run.store.exists() and run.recipe.exists()):
        demonstrations = RunFolder(run.demonstrations)
        return resumed_recipe(demonstrations, recipe) if demonstrations.store.exists() else recipe
    was = load_recipe(run.recipe)
    stored = {key: attrgetter(key)(was) for key in recipe.auto if not was.leaves(key)}
    # A run of 0.1.0 states every key. As given values, these two defaults would be far too wide for a joint.
    widest = {"residual.scale": ResidualConfig().scale, "actor.exploration": ActorConfig().exploration}
    old = [key for key, value in widest.items() if attrgetter(key)(recipe) == attrgetter(key)(was) == value]
    if not was.auto:
        recipe = replace(recipe, auto=tuple(key for key in AUTO_KEYS if key in (*recipe.auto, *old)))
    given = {key: value for key, value in stored.items() if value != widest.get(key)}
    return keep_limits(was, recipe.filled(given), run.recipe)


def require_resumable(run: RunFolder, recipe: Recipe) -> None:
    """Refuse a recipe under which the run's stored ticks or checkpoint would mean something else."""
    if not run.store.exists():
        require_absent(run.bundle, run.checkpoint, run.previous, run.damaged, run.best)
        if not _holds(run.recipe, dump_recipe(recipe)):  # As a crash in the run's first moment leaves it.
            require_absent(run.recipe)
        return
    bundle = None
    with suppress(Damaged):  # The learner says so, and saves another.
        bundle = Bundle.load(run.bundle) if Bundle.exists(run.bundle) else None
    if bundle and not bundle.parts:
        raise InputError(f"{run.root} holds a recording; choose another --out, and `data import` it there")
    was = with_lower_limits(load_recipe(run.recipe), recipe)
    if bundle:
        was = _after_moving(was, recipe, bundle)
    if was.policy.remote:  # Where its server is, and how long it may take, change nothing that is stored.
        free = "address", "timeout"
        kept = {key: value for key, value in was.policy.options.items() if key not in free}
        kept |= {key: value for key, value in recipe.policy.options.items() if key in free}
        was = replace(was, policy=replace(was.policy, options=kept))
    learner = replace(was.learner, critics=recipe.learner.critics, hidden=recipe.learner.hidden)
    if bool(was.learner.limit.penalty) != bool(recipe.learner.limit.penalty):
        learner = replace(learner, limit=recipe.learner.limit)
    names = "bundle", "seed", "robot", "policy", "lerobot", "reward", "residual"
    fixed = {name: getattr(recipe, name) for name in names}
    encoder = replace(was.encoder, fit=recipe.encoder.fit, pixels=recipe.encoder.pixels)
    now = replace(was, learner=learner, encoder=encoder, **fixed)
    if difference := first_difference(msgspec.to_builtins(was), msgspec.to_builtins(now)):
        key, old, new = difference
        raise InputError(f"{run.root} holds a run with {key} = {old!r}, not {new!r}; choose another --out")
    start = recipe.load_bundle()
    if (fits := was.fits_encoder(start)) != recipe.fits_encoder(start):
        raise InputError(
            f"{run.root} holds a run with a {'fitted' if fits else 'frozen'} encoder, which this recipe "
            "changes; choose another --out"
        )
    used = bundle.parts["encoder"].version if bundle else "" if fits else _stored_encoder(run)
    if used and used != (given := start.parts["encoder"].version):
        raise InputError(
            f"{run.root} holds features of encoder {used}, but {recipe.bundle} now has encoder {given}; "
            "choose another --out"
        )


def finish_videos(run: RunFolder, spec: RobotSpec) -> None:
    """Compress the frames that there was no time for while the robot ran. An interrupt loses nothing."""
    if large_cameras(spec):
        with progress("Compressing frames", 100) as show:
            compress(run.store, spec, lambda share: show(int(100 * share), ""))


def _after_moving(was: Recipe, now: Recipe, saved: Bundle) -> Recipe:
    """`was`, with the places in `now` of folders that have moved, if they hold what the run used."""
    if _gone(was.bundle) and _policy(now.load_bundle()) == _policy(saved):
        was = replace(was, bundle=now.bundle)
    if _gone(was.lerobot.encoder):  # Its version is checked for every run.
        was = replace(was, lerobot=replace(was.lerobot, encoder=now.lerobot.encoder))
    old, folder = (str(recipe.reward.options.get("folder", "")) for recipe in (was, now))
    if _gone(old) and Bundle.exists(Path(folder)):
        from robot_rl.reward_models.loading import settings_of  # It needs PyTorch, which `record` does not.

        given = replace(settings_of(Bundle.load(Path(folder))), trained_on=())
        # The weights are the checkpoint's.
        if "reward" not in saved.parts or given == replace(settings_of(saved), trained_on=()):
            was = replace(was, reward=replace(was.reward, options=was.reward.options | {"folder": folder}))
    return was


def _policy(bundle: Bundle) -> dict[str, str]:
    return {name: part.version for name, part in bundle.parts.items() if name in ("encoder", "vla")}


def _gone(source: str) -> bool:
    return Path(source).is_absolute() and not Path(source).exists()


def _stored_encoder(run: RunFolder) -> str:
    with closing(EpisodeStore(run.store)) as store:
        return next((tick.encoder_version for tick in store.ticks()), "")


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def require_same_job(run: RunFolder, was: dict[str, Any], now: dict[str, Any], free: tuple[str, ...]) -> None:
    """Refuse to take up a training's checkpoint under other settings, apart from the `free` keys."""
    if difference := first_difference(was, now, ignore=free):
        key, old, new = difference
        raise InputError(
            f"{run.root} holds a training with {key} = {old!r}, not {new!r}; choose another --out"
        )


def require_absent(*paths: Path, flag: str = "--out") -> None:
    for path in filter(Path.exists, paths):
        raise InputError(f"{path} would be overwritten; choose another {flag}")


def require_no_bundle(out: Path) -> None:
    if Bundle.exists(out):
        raise InputError(f"{out} already holds a bundle; choose another --out")


def save_trained(
    run: RunFolder, kept: Bundle, trained: Callable[[Path], Mapping[str, Part | FolderPart]]
) -> None:
    """End a training: `run` becomes a bundle of the parts that are `kept` and those `trained`.

    `trained` may write files to the folder that it is given.
    """
    with TemporaryDirectory(".partial", ".", run.root) as scratch:
        Bundle(kept.spec, {**kept.parts, **trained(Path(scratch))}).save(run.root)
    with suppress(FileNotFoundError):
        shutil.rmtree(run.checkpoint)


@contextmanager
def sole_writer(run: RunFolder) -> Iterator[None]:
    try:
        lock = FileLock(run.root / "learner.lock", timeout=0).acquire()
    except Timeout as error:
        raise InputError(f"another learner is using {run.root}; stop it first") from error
    with lock:
        yield


@contextmanager
def claim_run(run: RunFolder, recipe: Recipe) -> Iterator[None]:
    """Be the only writer of `run`, under `recipe`."""
    if run.adaptation.exists():
        raise InputError(f"{run.root} holds an adaptation; choose another --out, with --bundle {run.bundle}")
    with sole_writer(run):
        require_resumable(run, recipe)
        if not _holds(run.recipe, content := dump_recipe(recipe)):
            write_atomically(run.recipe, content)
        yield
