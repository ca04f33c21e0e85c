"""A run's saved learner states: the last, the one before it, and the best."""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle, Damaged
from robot_rl.data.run import RunFolder

LEARNER = "learner"
"""The part with the critics, optimisers and counters."""
_log = logging.getLogger(__name__)


def save_checkpoint(run: RunFolder, checkpoint: Bundle, bundle: Bundle | None) -> None:
    """At every moment, `checkpoint/` or `previous/` is whole."""
    if Bundle.exists(run.checkpoint):
        if run.previous.exists():
            shutil.rmtree(run.previous)
        run.checkpoint.rename(run.previous)
    checkpoint.save(run.checkpoint)
    if bundle:
        bundle.save(run.bundle)


def saved_states(run: RunFolder) -> Iterator[tuple[Path, Bundle]]:
    """Those that are whole, the most recent first. A damaged checkpoint is moved out of the way."""
    for folder in filter(Bundle.exists, (run.checkpoint, run.previous, run.best)):
        if saved := load_if_whole(folder):
            yield folder, saved
        elif folder == run.checkpoint:
            shutil.rmtree(run.damaged, ignore_errors=True)
            folder.rename(run.damaged)


def load_if_whole(folder: Path) -> Bundle | None:
    try:
        return Bundle.load(folder)
    except Damaged as error:
        _log.warning("%s", error)
        return None


def best_success(run: RunFolder) -> float | None:
    best = load_if_whole(run.best) if Bundle.exists(run.best) else None
    success = best.parts[LEARNER].config.get("success") if best and LEARNER in best.parts else None
    return success if isinstance(success, float) else None


def roll_back(run: RunFolder) -> float:
    """Make the best state the run's last. Returns the success that it had. The store is not touched."""
    if (success := best_success(run)) is None:
        raise InputError(
            f"{run.root} has no best bundle yet; one is kept once 10 practice episodes have verdicts"
        )
    parts = dict((best := Bundle.load(run.best)).parts)
    state = {name: parts[name] for name in (LEARNER, "reward", "fitted_encoder") if name in parts}
    del parts[LEARNER]
    save_checkpoint(run, Bundle(best.spec, state), Bundle(best.spec, parts))
    return success
