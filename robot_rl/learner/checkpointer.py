"""Keeping what has been learned: saving it, resuming from it, and going back to it after a bad update."""

import logging
import time
from dataclasses import dataclass, replace

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.records import worse_than_start
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.checkpoints import LEARNER, best_success, load_if_whole, save_checkpoint, saved_states
from robot_rl.data.run import RunFolder
from robot_rl.data.write_queue import WriteQueue
from robot_rl.learner.labelling import RewardLabeller
from robot_rl.learner.refitting import Refitter
from robot_rl.learner.registry import ActorRegistry
from robot_rl.policies.loading import residual_part
from robot_rl.policies.parts import FITTED
from robot_rl.rl.agent import Agent

_log = logging.getLogger(__name__)


@dataclass
class _Counters:
    residual_version: int
    reward_version: int
    ticks: int | None
    """That were stored by then. The best state has none, since it is not to catch up with later ones."""
    unreviewed: int = 0
    """Episodes that only the model had judged."""


class Checkpointer:
    """Saves and restores the learner's state, keeps the best one, and undoes a diverged update."""

    def __init__(
        self,
        run: RunFolder,
        start: Bundle,
        agent: Agent,
        labeller: RewardLabeller | None,
        refitter: Refitter,
        writes: WriteQueue,
        registry: ActorRegistry,
    ) -> None:
        self._run, self._start, self._agent, self._labeller = run, start, agent, labeller
        self._writes, self._registry, self._best = writes, registry, best_success(run)
        self._refitter = refitter
        self.extra: dict[str, Part] = {}
        """Further parts for the run's bundle."""
        self.unlearned = 0
        """Stored ticks whose updates were lost with the last learner."""
        self.reviewed = False
        """Whether a person has judged some of the model's episodes since the state that was resumed."""
        self.saved_at, self.rollbacks = time.monotonic(), 0

    def resume(self) -> str:
        """Take up the most recent state that is whole, and say what that was."""
        agent, run = self._agent, self._run
        source, saved = next(saved_states(run), (None, None))
        bundle = load_if_whole(run.bundle) if Bundle.exists(run.bundle) else None
        if source and saved:
            part, counters = saved.part(LEARNER, LEARNER, _Counters)
            agent.restore(part.weights)
            self._refitter.restore(saved)
            agent.policy.version = counters.residual_version
            if self._labeller:
                self._labeller.version = counters.reward_version
            self.unlearned = 0 if counters.ticks is None else max(0, self._registry.ticks - counters.ticks)
            self.reviewed = self._unreviewed() < counters.unreviewed
            restored = (
                f"the residual, critics and optimisers at update {agent.updates}, "
                f"and reward model {counters.reward_version}, from {source.name}/"
            )
        else:
            agent.load_critics(self._start)
            restored = "but no checkpoint, so learning starts over on them"
            if bundle and "residual" in bundle.parts:
                if self._refitter.fitter and FITTED in bundle.parts:
                    self._refitter.restore(bundle)
                for policy in (agent.policy, agent.online):
                    policy.load(bundle.part("residual", "residual", dict)[0].weights, 0)
                restored = (
                    f"and the residual of {run.bundle.name}/, but no checkpoint, so the critics start over"
                )
        self._snapshot()
        self._candidate = self._last
        if source != run.checkpoint or not bundle:
            self.save()  # A new run's bundle says which robot its ticks belong to.
        return restored

    def save(self) -> None:
        self._snapshot()
        parts = {name: part for name, part in self._last.parts.items() if name != LEARNER}
        if worse_than_start(self._registry.all_outcomes()):  # Learning goes on from the checkpoint.
            parts = {**self._start.parts, **self.extra}
        self._writes.write(save_checkpoint, self._run, self._state(), Bundle(self._start.spec, parts))
        self.saved_at = time.monotonic()

    def checkpoint(self, unlearned: int) -> None:
        """Only what a resume needs, with the ticks whose updates are still to be made."""
        self._snapshot(unlearned)
        self._writes.write(save_checkpoint, self._run, self._state(), None)

    def review(self, success: float | None) -> None:
        """After a routine save. The state before it is the best if the episodes around it were."""
        candidate, self._candidate = self._candidate, self._last
        if success is not None and success >= (self._best or 0.0):
            state, self._best = candidate.parts[LEARNER], success
            scored = replace(state, config=state.config | {"success": success, "ticks": None})
            self._writes.write(
                Bundle(candidate.spec, {**candidate.parts, LEARNER: scored}).save, self._run.best
            )

    def roll_back(self, cause: str) -> None:
        """To the last save. The version goes on, since actors must take these weights as new."""
        self._agent.restore(self._last.part(LEARNER, LEARNER, dict)[0].weights)
        self._agent.policy.version += 1
        self.rollbacks += 1
        if self.rollbacks.bit_count() == 1:
            _log.error(
                "%s; went back to update %d (%d times so far)", cause, self._agent.updates, self.rollbacks
            )

    def _unreviewed(self) -> int:
        return sum(outcome.judge == "model" for outcome in self._registry.all_outcomes())

    def _state(self) -> Bundle:
        return Bundle(self._start.spec, {LEARNER: self._last.parts[LEARNER], **self._fitted})

    def _snapshot(self, unlearned: int = 0) -> None:
        agent = self._agent
        if not all(np.isfinite(array).all() for array in agent.checkpoint().values()):
            if not hasattr(self, "_last"):
                raise InputError(f"the learner's state in {self._run.root} is not finite")
            self.roll_back("an update left weights that are not finite")
        learned = max(0, self._registry.ticks - unlearned)
        labeller = self._labeller
        versions = agent.policy.version, labeller.version if labeller else 1
        counters = vars(_Counters(*versions, learned, self._unreviewed()))
        self._fitted: dict[str, Part] = self._refitter.parts()
        parts = {**self._start.parts, "residual": residual_part(agent.policy), **self._fitted, **self.extra}
        if (fitter := self._refitter.fitter) and not fitter.encoder.fits:  # They would only mislead.
            unfitted = "residual", FITTED, *["reward"] * bool(labeller and labeller.follows)
            parts = {name: part for name, part in parts.items() if name not in unfitted}
        if "critics" in parts:
            parts["critics"] = agent.export_critics()
        self._last: Bundle = Bundle(
            self._start.spec, parts | {LEARNER: Part(LEARNER, counters, agent.checkpoint())}
        )
