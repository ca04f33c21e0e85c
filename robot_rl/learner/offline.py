"""Learning from stored episodes alone, with a check on episodes that are held out."""

from collections.abc import Callable

import numpy as np

from robot_rl.data.store import SIMULATED
from robot_rl.learner.episode_buffer import SKIPPED
from robot_rl.learner.service import Learner
from robot_rl.policies.layers import weights_of

_ONE_IN = 5


def train_residual(learner: Learner, updates: int, show: Callable[[int], None]) -> bool:
    """Make so many updates. The residual keeps them only if its critics pass the check; says whether it did.

    The critics keep theirs in any case, since practice can go on to correct them.
    """
    agent, buffer, updater = learner.agent, learner.buffer, learner.updater
    attempts = [o for o in buffer.outcomes if not (o.demonstration or o.actor.startswith(SIMULATED))]
    held_out, before = attempts[_ONE_IN - 1 :: _ONE_IN], weights_of(agent.policy)
    rows = np.array([row for o in held_out for row in buffer.episodes[o.actor, o.episode].rows], np.int64)
    rows, passed = rows[rows != SKIPPED], False
    buffer.replay.reconsider(rows, excluded=True)
    try:
        updater.budget = updates
        while updater.update(may_save=False):
            show(updates - updater.budget)
        if len((unseen := buffer.replay.transitions(rows, updater.returns)).reward):
            taken, base = agent.td_errors(unseen)
            passed = taken < base
    finally:  # An interrupt must not leave a residual that was never checked.
        if not passed:
            for policy in (agent.policy, agent.online):
                policy.load(before, agent.policy.version)
        for outcome in held_out:
            buffer.conclude(outcome)
    return passed
