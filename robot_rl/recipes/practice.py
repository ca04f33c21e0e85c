"""An actor's shift: demonstrations until the learner has enough, then practice."""

from collections.abc import Callable
from contextlib import closing
from itertools import count

from robot_rl.actor.link import LearnerLink
from robot_rl.actor.loop import Episode
from robot_rl.console.terminal import practice_status, progress
from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Teleop
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Outcome
from robot_rl.policies.loading import load_corrector
from robot_rl.recipes.rig import Rig
from robot_rl.transport.messages import PROTOCOL, Join

_FAILED_DEMONSTRATIONS = 10
"""This many in a row mean that something is wrong with the set-up."""


def practise(rig: Rig, teleop: Teleop, learner: str) -> tuple[list[Outcome], int]:
    """Run what is left of the recipe's episodes. Returns their outcomes, and how many ticks were late."""
    recipe, name = rig.recipe, rig.recipe.actor.name
    corrector = load_corrector(recipe.load_bundle(), recipe.residual)
    join = Join(PROTOCOL, name, rig.robot.spec, corrector.encoder_version, rig.clock.lockstep)
    with (
        rig.actor(corrector) as actor,
        closing(LearnerLink(learner, join, corrector.policy, recipe.actor.patience)) as link,
    ):
        numbers, outcomes = count(link.welcome.next_episode), []

        def run(demonstration: bool) -> Outcome:
            number = next(numbers)
            seed = episode_seed(f"practice/{name}", recipe.seed, number)
            outcomes.append(actor.run(Episode(number, seed, demonstration, teleop, link)))
            return outcomes[-1]

        _demonstrate(lambda: run(demonstration=True), link.welcome.demonstrations_due)
        with progress("Practising", recipe.practice.episodes) as show:
            for done in range(link.welcome.practised, recipe.practice.episodes):
                run(demonstration=False)
                show(done + 1, practice_status(outcomes, corrector.policy.version))
    return outcomes, actor.late_ticks


def _demonstrate(run: Callable[[], Outcome], wanted: int) -> None:
    have = failures = 0
    with progress("Demonstrating", wanted) as show:
        while have < wanted:
            have, failures = (have + 1, 0) if run().verdict else (have, failures + 1)
            if failures == _FAILED_DEMONSTRATIONS:
                raise InputError(
                    f"{failures} demonstrations in a row failed; is actor.max_ticks long enough?"
                )
            show(have, "")
