"""The learner: stores what actors report, labels it, trains on it and hands back weights."""

import logging
import math
import time
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from robot_rl.core.errors import InputError
from robot_rl.core.types import Assessment, Outcome, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import require_frames
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.learner.board import Board
from robot_rl.learner.chores import Chore
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.experience import SKIPPED, Experience
from robot_rl.learner.journal import Journal
from robot_rl.learner.keeping import Keeper
from robot_rl.learner.labelling import Labeller
from robot_rl.learner.recall import recall
from robot_rl.learner.roster import Roster, success
from robot_rl.learner.scoring import Scorer
from robot_rl.policies.layers import weights_of
from robot_rl.rl.agent import Agent, LearnerConfig
from robot_rl.rl.replay import Batch
from robot_rl.transport.messages import Weights

_log = logging.getLogger(__name__)
_CHECKPOINT_EVERY, _CHECKPOINT_SECONDS = 10, 300
"""Episodes; or sooner, at the end of the first one after so long."""
_LOG_EVERY, _SECURE_EVERY = 100, 250
"""Updates. A learner that keeps dying must still get ahead, so checkpoints do not wait for episodes."""
_MOST_MADE_UP = 3000
"""Lost updates that a resumed learner makes again. A lockstep actor waits for them."""
_FRESH = 50
"""Ticks between APRL's looks at whether the world has changed."""


@dataclass(frozen=True)
class RewardSchedule:
    """When the reward model is fitted, and how much its progress counts."""

    demonstrations: int
    refit_every: int
    shaping: float


class Learner:
    """Every write goes through the `journal`. What is settled is on disk unless that has trouble."""

    def __init__(
        self,
        config: LearnerConfig,
        reward: RewardSchedule,
        start: Bundle,
        agent: Agent,
        experience: Experience,
        labeller: Labeller | Scorer,
        run: RunFolder,
    ) -> None:
        """Takes up whatever `run` already holds."""
        self._config, self._reward = config, reward
        self._agent, self._experience, self._labeller = agent, experience, labeller
        self.spec, self.encoder_version = start.spec, start.parts["encoder"].version
        self._owed = 0
        """Updates that the update-to-data ratio still allows."""
        self._store, self._board = EpisodeStore(run.store), Board(run.tensorboard)
        self.run, self.journal = self._store.identity(), Journal(run.root)
        self.roster = Roster(self._store.turns())
        self._keeper = Keeper(run, start, agent, labeller, self.journal, self.roster)
        self._unwritten: list[Tick] = []
        self._refitting, self._saving = Chore(self._refit, 0.2), Chore(self._save, 0.05)
        self._securing = Chore(self._secure, 0.05)
        self._resume()

    @property
    def updates(self) -> int:
        return self._agent.updates

    @property
    def version(self) -> int:
        return self._agent.policy.version

    @property
    def rollbacks(self) -> int:
        return self._keeper.rollbacks

    @property
    def reward_backlog(self) -> int:
        return self._labeller.backlog

    @property
    def demonstrations_due(self) -> int:
        return max(0, self._reward.demonstrations - self.roster.demonstrations)

    def weights(self) -> Weights:
        """Always finite."""
        if not all(np.isfinite(array).all() for array in weights_of(self._agent.policy).values()):
            self._keeper.roll_back("an update left weights that are not finite")
        return Weights(self.version, safetensors.numpy.save(weights_of(self._agent.policy)))

    def begin_turn(self, actor: str) -> int:
        turn = self.roster.begin_turn(actor)
        self.journal.write(self._store.add_turn, actor, turn, self.roster.next_episode(actor))
        return turn

    def take_tick(self, tick: Tick) -> None:
        """A repeat changes nothing."""
        key, experience = (tick.actor, tick.episode), self._experience
        if not experience.is_new(tick):
            return self.roster.count_repeat(tick.actor)
        if self.roster.outcome(key):
            raise InputError(f"tick {tick.index} came after the outcome of episode {tick.episode}")
        require_frames(self.spec, tick.frames)
        if key not in experience.retired:
            self._labeller.expect(tick)
        self._unwritten.append(tick)
        self.roster.count(*key)
        if tick.control == "policy":
            self.roster.note_staleness(tick.actor, self.version - tick.residual_version)
        if experience.add(tick) and not tick.demonstration:
            self._owed += self._config.updates_per_tick

    def settle(self) -> None:
        """Store and label the ticks that were taken, all together."""
        if not (ticks := self._unwritten):
            return
        self._unwritten = []
        self.journal.write(self._store.add_tick, *ticks)
        self._take_labels()
        fresh = any((tick.index + 1) % _FRESH == 0 for tick in ticks)
        if self._agent.limit and fresh and self._experience.replay.ready():
            self._agent.limit.check(self._sample(newest=_FRESH))

    def assess(self, key: EpisodeKey) -> tuple[bool, Assessment | None]:
        """Whether the episode is done, and the view of its last labelled tick."""
        if key not in self._experience.episodes:
            return False, None
        done, index = self._labeller.done(key), self._labeller.newest(key)
        if index is None or (row := self._experience.episodes[key].rows[index]) == SKIPPED:
            return done, None
        observed, action, progress = self._experience.replay.peek(row)
        q, disagreement = self._agent.appraise(observed, action)
        return done, Assessment(index, progress, q + self._reward.shaping * progress, disagreement)

    def take_outcome(self, outcome: Outcome, lockstep: bool) -> None:
        """In `lockstep` no robot waits, so no chore is put off."""
        if self.roster.outcome(key := (outcome.actor, outcome.episode)):
            return
        if (stored := self._experience.length(key)) != outcome.ticks + 1:
            raise InputError(
                f"episode {outcome.episode} has {outcome.ticks + 1} ticks, and {stored} have come"
            )
        self.settle()
        self.journal.write(self._store.add_outcome, outcome)
        self._conclude(outcome)
        self._keep_embeddings(key)
        count = self.roster.episodes
        mistaken = outcome.verdict is not None and outcome.verdict != outcome.terminated
        if not self._labeller.version:
            self._begin()
        else:
            self._refitting.due |= mistaken or count % self._reward.refit_every == 0
            if not self._refitting.run(lockstep) and key in self._experience.episodes:
                self.journal.write(self._store.set_labels, self._labeller.label(key))
        if self._labeller.slow:
            _log.info("the reward model is %d ticks behind", self._labeller.backlog)
        if not (outcome.demonstration or outcome.discarded):
            self._chart(outcome)
        self._saving.due |= count % _CHECKPOINT_EVERY == 0 and not outcome.discarded
        if not self._saving.run(lockstep) and time.monotonic() - self._keeper.saved_at > _CHECKPOINT_SECONDS:
            self._keeper.save()
        self._labeller.forget(self._experience.make_room(self._config.capacity))

    def amend(self, outcome: Outcome) -> None:
        if not (earlier := self.roster.outcome((outcome.actor, outcome.episode))):
            raise InputError(f"episode {outcome.episode} has no outcome to amend")
        if outcome != earlier:
            self.settle()
            self.journal.write(self._store.replace_outcome, outcome)
            self._conclude(outcome)
            self._refit() if self._labeller.version else self._begin()

    def work(self) -> bool:
        """Take up labels that have come late, and make one update if one is owed."""
        self.journal.retry()
        if self._labeller.backlog:
            self._take_labels()
        return self._update()

    def close(self) -> None:
        self._keeper.save()
        self.journal.flush()
        self._labeller.close()
        self._board.close()
        self._store.close()
        if self.journal.trouble:
            raise OSError(f"{self.journal.trouble}; the run will go on from its last checkpoint")

    def _update(self) -> bool:
        if not (self._owed and self._experience.replay.ready()):
            return False
        self._owed -= 1
        metrics = self._agent.update(self._sample())
        if not all(map(math.isfinite, metrics.values())):
            self._keeper.roll_back("an update's loss was not finite")
        elif self.updates % _LOG_EVERY == 0:
            self._board.add("learner", metrics, self.updates)
        self._securing.due |= self.updates % _SECURE_EVERY == 0
        if not self.journal.trouble:
            self._securing.run(False)
        return True

    def _secure(self) -> None:
        self._keeper.checkpoint(self._owed // max(1, self._config.updates_per_tick))

    def _sample(self, newest: int = 0) -> Batch:
        config, shaping = self._config, self._reward.shaping
        return self._experience.replay.sample(
            config.batch_size, config.return_steps, config.gamma, shaping, config.rescue_credit, newest
        )

    def _take_labels(self) -> None:
        # The others are stored together, when their episode ends.
        if late := [label for label in self._labeller.collect() if self.roster.outcome(label[:2])]:
            self.journal.write(self._store.set_labels, late)
            for key in {label[:2] for label in late}:
                self._keep_embeddings(key)
        if not self._labeller.version:
            self._begin()

    def _keep_embeddings(self, key: EpisodeKey) -> None:
        if key in self._experience.episodes and (embeddings := self._labeller.embedded(key)) is not None:
            self.journal.write(self._store.set_embeddings, *key, embeddings)

    def _save(self) -> None:
        self._keeper.save()
        recent = self.roster.recent()
        self._keeper.review(success(recent) if len(recent) >= _CHECKPOINT_EVERY else None)

    def _conclude(self, outcome: Outcome) -> None:
        self._experience.conclude(outcome)
        self.roster.conclude(outcome)

    def _chart(self, outcome: Outcome) -> None:
        names = "unassisted_success", "false_done", "ticks", "human_ticks"
        self._board.add("episode", {name: getattr(outcome, name) for name in names}, self.roster.episodes)
        health = self.roster.health(outcome.actor)
        own = {
            name: value for name in ("success", "staleness") if (value := getattr(health, name)) is not None
        }
        self._board.add(f"actor {outcome.actor}", own, health.episodes)

    def _refit(self) -> None:
        if any(episode.success for episode in self._labeller.judged()):
            self._labeller.fit()
        self.journal.write(self._store.set_labels, list(self._labeller.relabel()))

    def _begin(self) -> None:
        """Once the demonstrations are in and embedded: the first reward model, then the critics' warm-up."""
        if self.demonstrations_due:
            return
        if sum(e.demonstration and e.success for e in self._labeller.judged()) >= self._reward.demonstrations:
            self._refit()
            self._owed += self._config.warm_up_updates
            while self._update():
                pass

    def _resume(self) -> None:
        recall(self._store, self._config.capacity, self._experience, self._labeller, self.roster)
        restored = self._keeper.resume()
        if self.roster.ticks:
            _log.info("resumed %d episodes (%d ticks), %s", self.roster.episodes, self.roster.ticks, restored)
        if self._labeller.version:
            self._owed = min(_MOST_MADE_UP, self._keeper.unlearned * self._config.updates_per_tick)
        self._take_labels()
