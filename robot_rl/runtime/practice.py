"""An actor's part of a run: demonstrations until the learner has enough, then online RL."""

import dataclasses
from collections.abc import Callable
from contextlib import closing, nullcontext
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from robot_rl.actor.episode import Episode
from robot_rl.actor.link import LearnerLink
from robot_rl.actor.loop import Actor
from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Simulated, Teleop
from robot_rl.core.records import TESTS
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Outcome, Test
from robot_rl.data.run import RunFolder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.schema import PracticeConfig
from robot_rl.reporting.terminal import practice_status, progress
from robot_rl.runtime.robot import RobotRuntime
from robot_rl.runtime.session import Session
from robot_rl.runtime.unattended import UnattendedPractice, directed
from robot_rl.transport.messages import PROTOCOL, Join

_FAILED_DEMONSTRATIONS = 10
"""This many in a row by a script mean that something is wrong with the set-up."""


def practise(
    runtime: RobotRuntime,
    teleop: Teleop,
    learner: str,
    store: Path | None = None,
    enough: Callable[[int], bool] = lambda _: False,
    test_start: bool = True,
) -> tuple[list[Outcome], int]:
    """Run what is left of the recipe's episodes. Returns their outcomes, and how many ticks were late.

    The console replays episodes from the learner's `store`, and the spool lies beside it.
    `enough` is asked after each episode, with their count.
    With `test_start`, the first episodes are tests of the starting policy.
    """
    recipe, name = runtime.recipe, runtime.recipe.actor.name
    bundle = recipe.load_bundle()
    controller, start = (load_controller(bundle, recipe.residual) for _ in range(2))
    join = Join(PROTOCOL, name, runtime.view.spec, bundle.parts["encoder"].version, runtime.clock.lockstep)
    config = recipe.link
    if store and not config.spool:
        config = replace(config, spool=str(RunFolder(store.parent).spool))
    with (
        runtime.actor(controller) as actor,
        closing(LearnerLink(learner, join, controller.policy, recipe.actor.patience, config)) as link,
    ):
        session, runtime.console.store = (
            Session(runtime, "Practice", teleop, link, link.welcome.outcomes),
            store,
        )
        first = link.welcome.next_episode
        numbers = count(first)
        unattended = (
            UnattendedPractice(runtime, session, actor, link, teleop) if recipe.unattended.enabled else None
        )

        def following() -> Episode:
            number = next(numbers)
            return Episode(number, _seed(runtime, number), stop=link.overdue)

        def outcomes() -> list[Outcome]:
            return [outcome for outcome in session.labels.outcomes.values() if outcome.counts]

        def practised() -> int:
            return sum(not outcome.demonstration for outcome in outcomes())

        def demonstrate() -> None:
            with progress("Demonstrating", wanted := link.demonstrations_due) as show:
                session.wanted = runtime.console.short_of(
                    wanted, "demonstration", lambda: wanted - link.demonstrations_due
                )
                while session.wanted() and not runtime.console.stopped:
                    demonstration(runtime, session, actor, next(numbers))
                    show(wanted - link.demonstrations_due, "")

        demonstrate()
        unfinished = runtime.console.short_of(recipe.practice.episodes, "episode", practised)
        with (
            progress("Practising", recipe.practice.episodes) as show,
            unattended.watching() if unattended else nullcontext(),
        ):
            while session.more(unfinished):
                if link.demonstrations_due:  # The operator has discarded one.
                    session.call_operator()
                    session.wanted = lambda: bool(link.demonstrations_due)
                    demonstration(runtime, session, actor, next(numbers))
                    continue
                alone = unattended and unattended.alone(practised())
                episode = directed(recipe, session, following())
                if unattended and alone:
                    unattended.run(dataclasses.replace(episode, explore=True), following)
                elif episode.backward:
                    session.run(actor, dataclasses.replace(episode, explore=True))
                elif test := _test(recipe.practice, practised(), test_start):
                    tried = start if test == "start" else None
                    session.run(actor, dataclasses.replace(episode, test=test, controller=tried))
                else:
                    _attempt(runtime, session, actor, episode)
                show(practised(), practice_status(outcomes(), link.version))
                if enough(practised()) or (unattended and unattended.unanswered):
                    break
        if store and not unfinished():  # The job's own learner stops next, and would drop a refit.
            link.ask_for_last_fit()
        session.await_peers(finishing=True)
    return [outcome for outcome in outcomes() if outcome.episode >= first], actor.late_ticks


def demonstration(runtime: RobotRuntime, session: Session, actor: Actor, number: int) -> None:
    # A recording's layouts differ from those of the practice that it is imported into.
    seed = (
        _seed(runtime, number)
        if actor.policy_stack
        else episode_seed("recording", runtime.recipe.seed, number)
    )
    session.run(actor, directed(runtime.recipe, session, Episode(number, seed, demonstration=True)))
    recent = list(session.labels.outcomes.values())[-_FAILED_DEMONSTRATIONS:]
    failures = sum(outcome.demonstration and not outcome.verdict for outcome in recent)
    if failures == _FAILED_DEMONSTRATIONS and not session.attended:
        raise InputError(f"{failures} demonstrations in a row failed; is actor.max_ticks long enough?")


def _test(config: PracticeConfig, practised: int, test_start: bool) -> Test:
    if not config.test_every:
        return ""
    if test_start and practised < TESTS <= config.episodes // config.test_every:
        return "start"
    return "" if (practised + 1) % config.test_every else "latest"


def _attempt(runtime: RobotRuntime, session: Session, actor: Actor, episode: Episode) -> None:
    start = session.curriculum.plan(episode.seed)
    # Only a simulator comes to the same state by the same commands. Elsewhere the operator is shown it.
    roll_in = start.roll_in if isinstance(runtime.robot, Simulated) else ()
    uncorrected = start.guided if runtime.recipe.help.guide == "vla" else 0
    episode = dataclasses.replace(
        episode, seed=start.seed, explore=True, roll_in=roll_in, uncorrected=uncorrected
    )
    session.run(actor, episode, start)


def _seed(runtime: RobotRuntime, number: int) -> int:
    return episode_seed(f"practice/{runtime.recipe.actor.name}", runtime.recipe.seed, number)
