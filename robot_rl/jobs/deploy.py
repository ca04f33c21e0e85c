"""Deployment: a finished policy at work, with no learner and nobody to judge it. See docs/deploy.md."""

import logging
import select
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from robot_rl.core.errors import InputError, Stopped
from robot_rl.core.protocols import Simulated
from robot_rl.data.compression import compressing
from robot_rl.data.defaults import Defaults
from robot_rl.data.recorder import Recorder
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.record import claim_recording
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.wording import count_of
from robot_rl.runtime.deployment import Deployment, EpisodeResult, load_deployed
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.runs import finish_videos, sole_writer

_log = logging.getLogger(__name__)
_MOST_FAILURES = 5
"""So many in a row stop a real robot that nobody attends."""
_LOOK_S = 0.1


@dataclass(frozen=True)
class Deployed:
    """What a deployment did."""

    episodes: int
    done: int
    """Those that the learned done ended."""
    confirmed: int | None
    """Those of `done` that the simulator agrees with. None on a real robot."""
    results: list[EpisodeResult]
    run: str | None
    """The recording's folder."""


@contextmanager
def open_deployment(
    recipe: Recipe, out: str | Path | None = None, server: str | None = None
) -> Iterator[Deployment]:
    """Connect to the recipe's robot, which does not move yet. Episodes are added to the recording `out`."""
    if out and recipe.safety.dry_run:
        raise InputError("a dry run sends no commands, so there is nothing to record; leave out --out")
    recipe, controller, bundle, learned = load_deployed(recipe)
    run, recorder, first = RunFolder(Path(out).expanduser().resolve()) if out else None, None, 0
    with ExitStack() as stack:
        if learned:
            stack.enter_context(closing(learned))
        runtime = stack.enter_context(open_runtime(recipe, server))
        actor = stack.enter_context(runtime.actor(controller, Defaults.of(bundle).limits))
        if run:
            stack.enter_context(sole_writer(run))
            claim_recording(run, recipe, runtime.view.spec)
            with closing(EpisodeStore(run.store)) as store:
                first, runtime.console.store = store.next_episode(recipe.actor.name), run.store
            stack.enter_context(compressing(run.store, runtime.view.spec))
            recorder = stack.enter_context(closing(Recorder(run.store, runtime.clock.lockstep)))
        with closing(Deployment(runtime, actor, learned, recorder, first)) as deployment:
            yield deployment
    if run:
        with sole_writer(run):
            finish_videos(run, runtime.view.spec)


def deploy(
    recipe: Recipe,
    episodes: int = 1,
    instruction: str = "",
    out: str | Path | None = None,
    server: str | None = None,
    unattended: bool = False,
) -> Deployed:
    """Reset and run, so many times or until Stop is pressed in the console.

    Before each motion of a real robot it asks at the terminal, unless it is `unattended`.
    """
    if episodes < 1:
        raise InputError(f"deployment needs at least 1 episode, not {episodes}")
    results: list[EpisodeResult] = []
    with open_deployment(recipe, out, server) as deployment, suppress(Stopped):
        deployment.require_instruction(instruction)
        moves = not (isinstance(deployment.runtime.robot, Simulated) or recipe.safety.dry_run)
        if (asks := moves and not unattended) and not sys.stdin.isatty():
            raise InputError(
                "a real robot moves only when you say so at a terminal; "
                "add --unattended to let it go on by itself"
            )
        for _ in range(episodes):
            if asks:
                _await_enter(deployment, "Stand clear. Enter moves the robot to its starting pose")
            deployment.reset()
            if asks:
                _await_enter(deployment, "Lay out the scene. Enter starts the policy")
            results.append(result := deployment.run(instruction))
            _log.info("%s", describe(result))
            if moves and unattended and len(results) < episodes:
                _require_success(results, deployment.has_done)
    done = [result for result in results if result.done]
    simulated = isinstance(deployment.runtime.robot, Simulated)
    confirmed = sum(bool(result.succeeded) for result in done) if simulated else None
    return Deployed(
        len(results), len(done), confirmed, results, str(Path(out).expanduser().resolve()) if out else None
    )


def describe(result: EpisodeResult) -> str:
    endings = {
        "done": "done",
        "time_limit": "ended by the time limit",
        "operator": "ended by the operator",
        "robot": f"ended by the robot ({result.cause})",
        "fault": f"spoiled by a fault ({result.cause})",
    }
    return f"Episode {result.episode}: {endings[result.ending]} after {count_of(result.ticks, 'tick')}"


def _await_enter(deployment: Deployment, prompt: str) -> None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A key that was pressed earlier is no consent to this.
    print(f"{prompt}, and Ctrl-D stops.", file=sys.stderr, flush=True)
    while not select.select([sys.stdin], [], [], _LOOK_S)[0]:
        deployment.idle("The robot waits for Enter at the terminal")
    if not sys.stdin.readline():
        raise Stopped


def _require_success(results: list[EpisodeResult], has_done: bool) -> None:
    """Without a done model, reaching the time limit is the best that an episode can do."""
    good = "done" if has_done else "time_limit"
    if sum(result.ending != good for result in results[-_MOST_FAILURES:]) == _MOST_FAILURES:
        raise InputError(
            f"stopped, because {_MOST_FAILURES} episodes in a row failed; see to the robot and its scene"
        )
