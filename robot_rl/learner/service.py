"""The learner: stores what actors report, labels it, trains on it and hands back weights."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.records import done_has_earned_trust
from robot_rl.core.types import Array, Assessment, Outcome, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.data.files import write_json
from robot_rl.data.frames import require_frames
from robot_rl.data.journal import Journal
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.learner.board import Board
from robot_rl.learner.chores import Chore
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.experience import SKIPPED, Experience
from robot_rl.learner.keeping import Keeper
from robot_rl.learner.labelling import Labeller
from robot_rl.learner.publishing import Publisher
from robot_rl.learner.recall import recall
from robot_rl.learner.refitting import Refits
from robot_rl.learner.roster import Roster, success
from robot_rl.learner.scoring import Scorer
from robot_rl.learner.seeing import Seeing
from robot_rl.policies.units import Units
from robot_rl.rl.agent import Agent, LearnerConfig
from robot_rl.rl.replay import Batch

_log = logging.getLogger(__name__)
_CHECKPOINT_EVERY, _CHECKPOINT_SECONDS = 10, 300
"""Episodes; or sooner, at the end of the first one after so long."""
_LOG_EVERY, _SECURE_EVERY = 100, 250
"""Updates. A learner that keeps dying must still get ahead, so checkpoints do not wait for episodes."""
_MOST_MADE_UP = 3000
"""Lost updates that a resumed learner makes again. A lockstep actor waits for them."""
_FRESH = 50
"""Ticks between APRL's looks at whether the world has changed."""
_SETTLING = 100
"""Updates that bring the critics and the residual onto a new encoder's features before an actor gets them."""


@dataclass(frozen=True)
class RewardSchedule:
    """When the reward model is fitted, and how much its progress counts."""

    demonstrations: int
    refit_every: int
    shaping: float
    record: int
    """So many confirmed firings in a row let the learned done end episodes."""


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
        seeing: Seeing | None,
        run: RunFolder,
        derive: Callable[[Sequence[int], Units | None], Defaults],
    ) -> None:
        """Takes up whatever `run` already holds. `derive` gets the demonstrations' lengths and sizes."""
        self._config, self._reward, self._run, self._derive = config, reward, run, derive
        self._agent, self._experience, self._labeller = agent, experience, labeller
        self.spec, self.encoder_version = start.spec, start.parts["encoder"].version
        self._owed = 0
        """Updates that the update-to-data ratio still allows."""
        self._store, self._board = EpisodeStore(run.store), Board(run.tensorboard)
        self.run, self.journal = self._store.identity(), Journal(run.root)
        self.roster = Roster(self._store.turns())
        self._seeing, self._refits = seeing, Refits(experience, labeller, seeing)
        self._keeper = Keeper(run, start, agent, labeller, self._refits, self.journal, self.roster)
        self._unwritten: list[Tick] = []
        self._refitting, self._saving = Chore(self._refit, 0.2), Chore(self._save, 0.05)
        self._securing = Chore(self._secure, 0.05)
        self._encoder_due, self._trusted, self._lockstep, self._settling = False, False, False, 0
        self.publisher = Publisher(agent.policy, seeing, self._keeper)
        self.defaults = derive([], None)
        self._resume()

    @property
    def updates(self) -> int:
        return self._agent.updates

    @property
    def reward_backlog(self) -> int:
        return self._labeller.backlog

    @property
    def demonstrations_due(self) -> int:
        return max(0, self._reward.demonstrations - self.roster.demonstrations)

    def holds_up(self, lockstep: bool) -> bool:
        """Whether an actor should wait for a fit before its next episode."""
        if self._seeing and not (self._refits.ready and self.publisher.encoder):
            return self._busy or bool(self._labeller.backlog and not self.demonstrations_due)
        return self._busy and lockstep

    def begin_turn(self, actor: str) -> int:
        turn = self.roster.begin_turn(actor)
        self.journal.write(self._store.add_turn, actor, turn, self.roster.next_episode(actor))
        return turn

    def take_tick(self, tick: Tick) -> None:
        """A repeat changes nothing."""
        key, experience = (tick.actor, tick.episode), self._experience
        if not experience.is_new(tick, own_features=self._seeing is not None):
            return self.roster.count_repeat(tick.actor)
        if self.roster.outcome(key):
            raise InputError(f"tick {tick.index} came after the outcome of episode {tick.episode}")
        require_frames(self.spec, tick.frames)
        learnable = self._take_in(tick)
        self._unwritten.append(tick)
        self.roster.count(*key)
        if tick.control == "policy":
            self.roster.note_staleness(tick.actor, self.publisher.version - tick.residual_version)
        if learnable and not tick.demonstration:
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
        done, index = self._trusted and self._labeller.done(key), self._labeller.newest(key)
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
        self.journal.write(self._store.add_outcome, outcome := self._labeller.with_done(outcome))
        self._keep_embeddings(key := self._conclude(outcome))
        count = self.roster.episodes
        routine = (count - self.roster.demonstrations * bool(self._seeing)) % self._reward.refit_every == 0
        if self._refits.ready:
            # A fitted encoder's reward model is refitted often anyway, and only a false done cannot wait.
            missed = (
                outcome.verdict is not None and outcome.done_right != outcome.verdict and not self._seeing
            )
            self._refitting.due |= routine or missed or outcome.false_done
            self._encoder_due |= routine
        if self._labeller.slow:
            _log.info("the reward model is %d ticks behind", self._labeller.backlog)
        if not (outcome.demonstration or outcome.discarded):
            self._board.add_episode(outcome, self.roster)
        overdue = time.monotonic() - self._keeper.saved_at > _CHECKPOINT_SECONDS
        self._saving.due |= overdue or (count % _CHECKPOINT_EVERY == 0 and not outcome.discarded)
        self._do_chores(lockstep)
        self._labeller.forget(gone := self._experience.make_room(self._config.capacity))
        if self._seeing:
            self._seeing.forget(gone)

    def amend(self, outcome: Outcome, lockstep: bool) -> None:
        if not (earlier := self.roster.outcome((outcome.actor, outcome.episode))):
            raise InputError(f"episode {outcome.episode} has no outcome to amend")
        if (outcome := replace(outcome, done_at=earlier.done_at, done_early=earlier.done_early)) != earlier:
            self.settle()
            self.journal.write(self._store.replace_outcome, outcome)
            self._conclude(outcome)
            self._refitting.due |= self._refits.ready
            self._do_chores(lockstep)

    def work(self) -> bool:
        """Take up labels that have come late and refits that have ended, or make an update that is owed."""
        self.journal.retry()
        if self._labeller.backlog:
            self._take_labels()
        if self._take_refit(0.0):
            return True
        if not self._busy:
            self._do_chores(self._lockstep)
        # In lockstep they wait, so that a run does not depend on how the threads are scheduled.
        return not (self._refits.fitting and self._lockstep) and self._update()

    def close(self) -> None:
        self._refits.close()
        while self._take_refit(0.0):
            pass
        self._keeper.save()
        self.journal.flush()
        self._labeller.close()
        self._board.close()
        self._store.close()
        if self.journal.trouble:
            raise OSError(f"{self.journal.trouble}; the run will go on from its last checkpoint")

    @property
    def _busy(self) -> bool:
        return self._refits.fitting or self._refits.stale or self.publisher.held is not None

    def _take_in(self, tick: Tick, embedding: Array | None = None) -> bool:
        """Whether replay has a row for it."""
        features = np.array(tick.features)
        if (tick.actor, tick.episode) not in self._experience.retired:
            if self._seeing:
                features, first = self._seeing.see(tick)
                embedding = np.concatenate([features, first]) if self._labeller.follows else embedding
            self._labeller.expect(tick, embedding)
        return self._experience.add(tick, features)

    def _do_chores(self, lockstep: bool) -> None:
        self._lockstep = lockstep
        self._begin()
        if not self._busy and self._refitting.run(lockstep) and lockstep and not self._seeing:
            self._finish_refit()  # No robot waits, and it takes a second.
        if not self._busy:
            self._saving.run(lockstep)

    def _refit(self) -> None:
        self._refits.start(encoder=self._encoder_due)
        self._encoder_due = False

    def _take_refit(self, timeout: float | None) -> bool:
        """One short step from a fit that has ended to its publication. False if there was none to take."""
        if self._refits.ends_within(timeout):
            self.settle()
            held, first = (self.publisher.weights(), self.publisher.encoder), not self._refits.ready
            if refit := self._refits.adopt():
                self._board.add("learner", refit.losses, self.roster.episodes)
                self.publisher.held, self._settling = held, _SETTLING
            if first and self._refits.ready:
                self._take_defaults()
        if self._refits.stale:
            self.journal.write(self._store.set_labels, self._refits.refresh())
        elif self._settling and self._experience.replay.ready():
            self._settling, self._owed = self._settling - 1, self._owed + 1
            self._update()
        elif self.publisher.held:
            self.publisher.held, self._settling = None, 0
        else:
            return False
        self._refitting.went_on()
        return True

    def _finish_refit(self) -> None:
        while self._take_refit(None):
            pass

    def _take_defaults(self) -> None:
        shown = [o.ticks for o in self._experience.outcomes if o.demonstration and o.verdict]
        units = self._seeing.encoder.units if self._seeing else self._experience.demonstrated_units()
        defaults = self.defaults = self._derive(shown, units)
        gamma = defaults.values.get("learner.gamma", self._config.gamma)
        self._config = replace(self._config, gamma=gamma)
        self._keeper.extra = defaults.parts()
        self.journal.write(write_json, self._run.defaults, defaults.values)
        if defaults.values:
            _log.info("%s", defaults.table())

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
        if not (self.journal.trouble or self.publisher.held):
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
        self._begin()

    def _keep_embeddings(self, key: EpisodeKey) -> None:
        if self._labeller.follows or key not in self._experience.episodes:
            return
        if (embeddings := self._labeller.embedded(key)) is not None:
            self.journal.write(self._store.set_embeddings, *key, embeddings)

    def _save(self) -> None:
        self._keeper.save()
        recent = self.roster.recent()
        self._keeper.review(success(recent) if len(recent) >= _CHECKPOINT_EVERY else None)

    def _conclude(self, outcome: Outcome) -> EpisodeKey:
        self._experience.conclude(outcome)
        self.roster.conclude(outcome)
        self._trusted = done_has_earned_trust(self.roster.latest(), self._reward.record)
        if (key := (outcome.actor, outcome.episode)) in self._experience.episodes:
            self.journal.write(self._store.set_labels, self._labeller.label(key))
        return key

    def _begin(self) -> None:
        """Once the demonstrations are in and embedded: the first fits."""
        if self._refits.ready or self.demonstrations_due or self._busy:
            return
        shown = sum(e.demonstration and e.success for e in self._labeller.judged().values())
        if shown < self._reward.demonstrations and not self._labeller.version:
            return
        if self._seeing and not self._seeing.has_demonstrations():
            return
        self._refits.start(encoder=bool(self._seeing and not self._seeing.encoder.fits))
        if not self._seeing:  # The critics warm up at once. A fitted encoder's warm up on practice.
            self._finish_refit()
            self._owed += self._config.warm_up_updates
            while self._update():
                pass

    def _resume(self) -> None:
        recall(self._store, self._config.capacity, self._experience, self.roster, self._take_in)
        if self._labeller.follows:
            self._labeller.collect()  # These are the starting encoder's embeddings, which are replaced.
        restored = self._keeper.resume()
        self._finish_refit()
        self._trusted = done_has_earned_trust(self.roster.latest(), self._reward.record)
        if self.roster.ticks and self._store.turns():  # Imported demonstrations alone are no earlier run.
            _log.info("resumed %d episodes (%d ticks), %s", self.roster.episodes, self.roster.ticks, restored)
        if self._refits.ready:
            self._take_defaults()
            self._owed = min(_MOST_MADE_UP, self._keeper.unlearned * self._config.updates_per_tick)
        self._take_labels()
