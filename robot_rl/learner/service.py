"""The learner: stores what actors report, labels it, trains on it and hands back weights."""

import dataclasses
import logging
import time
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.records import done_has_earned_trust, need_to_explore
from robot_rl.core.types import Array, Assessment, Outcome, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.data.files import write_json
from robot_rl.data.frames import require_frames
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.data.write_queue import WriteQueue
from robot_rl.learner.checkpointer import Checkpointer
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.encoder_fitter import EncoderFitter
from robot_rl.learner.episode_buffer import SKIPPED, EpisodeBuffer
from robot_rl.learner.labelling import RewardLabeller
from robot_rl.learner.loading import load_from_store
from robot_rl.learner.publishing import Publisher
from robot_rl.learner.refitting import Refitter
from robot_rl.learner.registry import ActorRegistry, success
from robot_rl.learner.state_reward import StateRewardLabeller
from robot_rl.learner.throttling import ThrottledTask
from robot_rl.learner.updater import Updater
from robot_rl.policies.units import Units
from robot_rl.reporting.metrics import Metrics
from robot_rl.rl.agent import Agent
from robot_rl.rl.config import LearnerConfig

_log = logging.getLogger(__name__)
_CHECKPOINT_EVERY, _CHECKPOINT_SECONDS = 10, 300
"""Episodes; or sooner, at the end of the first one after so long."""
_MOST_MADE_UP = 3000
"""Lost updates that a resumed learner makes again. A lockstep actor waits for them."""
_FRESH = 50
"""Ticks between APRL's looks at whether the world has changed."""


@dataclasses.dataclass(frozen=True)
class RewardSchedule:
    """When the reward model is fitted, and how much its progress counts."""

    demonstrations: int
    refit_every: int
    shaping: float
    record: int
    """So many confirmed firings in a row let the learned done end episodes."""


class Learner:
    """Turns actors' reports into stored ticks, rewards, updates and checkpoints, all on one thread.

    Every write goes through the queue `writes`. After `settle`, all is on disk unless that reports trouble.
    """

    def __init__(
        self,
        config: LearnerConfig,
        reward: RewardSchedule,
        start: Bundle,
        agent: Agent,
        buffer: EpisodeBuffer,
        labeller: RewardLabeller | StateRewardLabeller,
        fitter: EncoderFitter | None,
        run: RunFolder,
        derive: Callable[[Sequence[int], Units | None], Defaults],
        metrics: Metrics,
    ) -> None:
        """Takes up whatever `run` already holds. `derive` gets the demonstrations' lengths and sizes."""
        self.config, self._reward, self._run, self._derive = config, reward, run, derive
        self.agent, self.buffer = agent, buffer
        self._labeller = labeller if isinstance(labeller, RewardLabeller) else None
        self._state_reward = labeller if isinstance(labeller, StateRewardLabeller) else None
        self.spec, self.encoder_version = start.spec, start.parts["encoder"].version
        self._store, self._metrics = EpisodeStore(run.store), metrics
        self.run, self.writes = self._store.identity(), WriteQueue(run.root)
        self.registry = ActorRegistry(self._store.connection_ids())
        self._fitter, self._refitter = fitter, Refitter(buffer, self._labeller, fitter)
        self._checkpointer = Checkpointer(
            run, start, agent, self._labeller, self._refitter, self.writes, self.registry
        )
        self._unwritten: list[Tick] = []
        self._refitting, self._saving = ThrottledTask(self._refit, 0.2), ThrottledTask(self._save, 0.05)
        self.updater = Updater(config, reward.shaping, agent, buffer.replay, self._checkpointer, metrics)
        self._encoder_due, self._trusted, self._lockstep, self._settling = False, False, False, 0
        self.publisher = Publisher(agent.policy, fitter, self._checkpointer)
        self.defaults, self.need_to_explore = derive([], None), 0.0
        self._resume()

    @property
    def updates(self) -> int:
        return self.agent.updates

    @property
    def reward_backlog(self) -> int:
        return self._labeller.backlog if self._labeller else 0

    @property
    def demonstrations_due(self) -> int:
        return max(0, self._reward.demonstrations - self.registry.demonstrations)

    def holds_up(self, patient: bool) -> bool:
        """Whether an actor should wait for a fit. Only a `patient` one waits for any but the first."""
        if self._fitter and not (self._refitter.ready and self.publisher.encoder):
            return self._busy or bool(self.reward_backlog and not self.demonstrations_due)
        return self._busy and patient

    def start_due_refit(self) -> None:
        """Even if it would be put off, since practice has ended."""
        if not self._busy:
            self._refitting.run(regardless=True)

    def begin_connection(self, actor: str) -> int:
        connection_id = self.registry.begin_connection(actor)
        self.writes.write(self._store.add_connection, actor, connection_id, self.registry.next_episode(actor))
        self._adapt_exploration()
        return connection_id

    def take_tick(self, tick: Tick) -> None:
        """A repeat changes nothing."""
        key, buffer = (tick.actor, tick.episode), self.buffer
        if not buffer.is_new(tick, own_features=self._fitter is not None):
            return self.registry.count_repeat(tick.actor)
        if self.registry.outcome(key):
            raise InputError(f"tick {tick.index} came after the outcome of episode {tick.episode}")
        require_frames(self.spec, tick.frames)
        learnable = self._take_in(tick)
        self._unwritten.append(tick)
        self.registry.count(*key)
        if tick.control == "policy":
            self.registry.note_staleness(tick.actor, self.publisher.version - tick.residual_version)
        if learnable and not tick.demonstration:
            self.updater.budget += self.config.updates_per_tick

    def settle(self) -> None:
        """Store and label the ticks that were taken, all together."""
        if not (ticks := self._unwritten):
            return
        self._unwritten = []
        self.writes.write(self._store.add_tick, *ticks)
        self._take_labels()
        fresh = any((tick.index + 1) % _FRESH == 0 for tick in ticks)
        if self.agent.limit and fresh and self.buffer.replay.ready():
            self.agent.limit.check(self.updater.sample(newest=_FRESH))

    def assess(self, key: EpisodeKey) -> tuple[bool, Assessment | None]:
        """Whether the episode is done, and the view of its last labelled tick."""
        if not self._labeller or key not in self.buffer.episodes:
            return False, None
        done, index = self._trusted and self._labeller.done(key), self._labeller.newest(key)
        if index is None or (row := self.buffer.episodes[key].rows[index]) == SKIPPED:
            return done, None
        observed, action, progress = self.buffer.replay.peek(row)
        q, disagreement = self.agent.q_stats(observed, action)
        value = q + self._reward.shaping * progress
        return done, Assessment(index, progress, value, disagreement, self._labeller.probability(key))

    def take_outcome(self, outcome: Outcome, lockstep: bool) -> None:
        """In `lockstep` no robot waits, so no task is put off."""
        if self.registry.outcome(key := (outcome.actor, outcome.episode)):
            return
        if (stored := self.buffer.length(key)) != outcome.ticks + 1:
            raise InputError(
                f"episode {outcome.episode} has {outcome.ticks + 1} ticks, and {stored} have come"
            )
        self.settle()
        outcome = self._labeller.with_done(outcome) if self._labeller else outcome
        self.writes.write(self._store.add_outcome, outcome)
        self._keep_embeddings(key := self._conclude(outcome))
        count = self.registry.episodes
        routine = (count - self.registry.demonstrations * bool(self._fitter)) % self._reward.refit_every == 0
        # The model's own verdicts give the reward model nothing new, but an encoder has new frames.
        routine &= not outcome.reset and (outcome.judge == "operator" or bool(self._fitter))
        if self._refitter.ready:
            # A fitted encoder's reward model is refitted often anyway, and only a false done cannot wait.
            verdict = outcome.operator_verdict
            missed = verdict is not None and outcome.done_right != verdict and not self._fitter
            self._refitting.due |= routine or missed or outcome.false_done
            self._encoder_due |= routine
        if self._labeller and self._labeller.slow:
            _log.info("the reward model is %d ticks behind", self._labeller.backlog)
        if not (outcome.demonstration or outcome.discarded):
            health = self.registry.health(outcome.actor)
            self._metrics.add_episode(outcome, self.registry.latest(), count, health)
        overdue = time.monotonic() - self._checkpointer.saved_at > _CHECKPOINT_SECONDS
        self._saving.due |= overdue or (count % _CHECKPOINT_EVERY == 0 and not outcome.discarded)
        self._run_due_tasks(lockstep)
        gone = self.buffer.make_room(self.config.capacity)
        for cache in (self._labeller, self._fitter):
            if cache:
                cache.forget(gone)

    def amend(self, outcome: Outcome, lockstep: bool) -> None:
        if not (earlier := self.registry.outcome((outcome.actor, outcome.episode))):
            raise InputError(f"episode {outcome.episode} has no outcome to amend")
        own = {name: getattr(earlier, name) for name in ("done_at", "done_early", "done_probability")}
        if (outcome := replace(outcome, **own)) != earlier:
            self.settle()
            self.writes.write(self._store.replace_outcome, outcome)
            self._conclude(outcome)
            self._refitting.due |= self._refitter.ready and replace(outcome, call=earlier.call) != earlier
            self._run_due_tasks(lockstep)

    def work(self) -> bool:
        """Take up late labels and refits that have ended, or make an update that the budget allows."""
        self.writes.retry()
        if self.reward_backlog:
            self._take_labels()
        if self._take_refit(0.0):
            return True
        if not self._busy:
            self._run_due_tasks(self._lockstep)
        # In lockstep they wait, so that a run does not depend on how the threads are scheduled.
        return not (self._refitter.fitting and self._lockstep) and self._update()

    def fit_now(self) -> bool:
        """Fit the encoder and the reward model to all that is stored. False if demonstrations are lacking."""
        while self.reward_backlog:
            self._take_labels()
            time.sleep(0.1)
        if self._refitter.ready and not self._busy:
            self._refitter.start(encoder=True)
        self._finish_refit()
        return self._refitter.ready

    def close(self) -> None:
        self._refitter.close()
        while self._take_refit(0.0):
            pass
        self._checkpointer.save()
        self.writes.flush()
        if self._labeller:
            self._labeller.close()
        if self._fitter:
            self._fitter.close()
        self._store.close()
        if self.writes.trouble:
            raise OSError(f"{self.writes.trouble}; the run will go on from its last checkpoint")

    @property
    def _busy(self) -> bool:
        return self._refitter.fitting or self._refitter.stale or self.publisher.held is not None

    def _take_in(self, tick: Tick, embedding: Array | None = None) -> bool:
        """Whether the replay buffer has a row for it."""
        features = np.array(tick.features)
        if (tick.actor, tick.episode) not in self.buffer.retired:
            if self._fitter:
                features, first = self._fitter.see(tick)
                if self._labeller and self._labeller.follows:
                    embedding = np.concatenate([features, first])
            if self._labeller:
                self._labeller.expect(tick, embedding)
            if self._state_reward:
                self._state_reward.expect(tick)
        return self.buffer.add(tick, features)

    def _run_due_tasks(self, lockstep: bool) -> None:
        self._lockstep = lockstep
        self._begin()
        if not self._busy and self._refitting.run(lockstep) and lockstep and not self._fitter:
            self._finish_refit()  # No robot waits, and it takes a second.
        if not self._busy:
            self._saving.run(lockstep)

    def _refit(self) -> None:
        self._refitter.start(encoder=self._encoder_due)
        self._encoder_due = False

    def _take_refit(self, timeout: float | None) -> bool:
        """One short step from a fit that has ended to its publication. False if there was none to take."""
        if self._refitter.ends_within(timeout):
            self.settle()
            held, first = (self.publisher.weights(), self.publisher.encoder), not self._refitter.ready
            if refit := self._refitter.adopt():
                self._metrics.add("learner", refit.losses, self.registry.episodes)
                self.publisher.held, self._settling = held, refit.settling
                self.agent.restart_average()
                if refit.anew:
                    self._refitting.excuse()
            if first and self._refitter.ready:
                self._take_defaults()
        if self._refitter.stale:
            self.writes.write(self._store.set_labels, self._refitter.refresh())
        elif self._settling and self.buffer.replay.ready():
            self._settling, self.updater.budget = self._settling - 1, self.updater.budget + 1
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
        shown = [o.ticks for o in self.buffer.outcomes if o.demonstration and o.verdict]
        units = self._fitter.encoder.units if self._fitter else self.buffer.demonstrated_units()
        defaults = self.defaults = self._derive(shown, units)
        gamma = defaults.values.get("learner.gamma", self.config.gamma)
        self.updater.returns = dataclasses.replace(self.updater.returns, gamma=gamma)
        self._checkpointer.extra = defaults.parts()
        self.writes.write(write_json, self._run.defaults, defaults.values)
        if defaults.values:
            _log.info("%s", defaults.table())

    def _update(self) -> bool:
        return self.updater.update(may_save=not (self.writes.trouble or self.publisher.held))

    def _take_labels(self) -> None:
        if self._state_reward:
            self._state_reward.label()
        labels = self._labeller.collect() if self._labeller else []
        # The others are stored together, when their episode ends.
        if late := [label for label in labels if self.registry.outcome(label[:2])]:
            self.writes.write(self._store.set_labels, late)
            for key in {label[:2] for label in late}:
                self._keep_embeddings(key)
        self._begin()

    def _keep_embeddings(self, key: EpisodeKey) -> None:
        if not self._labeller or self._labeller.follows or key not in self.buffer.episodes:
            return
        if (embeddings := self._labeller.embedded(key)) is not None:
            self.writes.write(self._store.set_embeddings, *key, embeddings)

    def _save(self) -> None:
        self._checkpointer.save()
        recent = self.registry.recent()
        self._checkpointer.review(success(recent) if len(recent) >= _CHECKPOINT_EVERY else None)

    def _conclude(self, outcome: Outcome) -> EpisodeKey:
        self.buffer.conclude(outcome)
        self.registry.conclude(outcome)
        self._trusted = done_has_earned_trust(self.registry.latest(), self._reward.record)
        self._adapt_exploration()
        if (key := (outcome.actor, outcome.episode)) in self.buffer.episodes and self._labeller:
            self.writes.write(self._store.set_labels, self._labeller.label(key))
        return key

    def _adapt_exploration(self) -> None:
        """Only with an actor, whose episodes show the critics their mistakes. Imported ones do not count."""
        practised = (o for o in self.buffer.outcomes if self.registry.has_connection(o.actor, 0))
        self.need_to_explore = need_to_explore(practised)

    def _begin(self) -> None:
        """Once the demonstrations are in and embedded: the first fits."""
        if self._refitter.ready or self.demonstrations_due or self._busy:
            return
        if self._labeller and not self._labeller.version:
            shown = sum(o.demonstration and bool(o.verdict) for o in self._labeller.judged().values())
            if shown < self._reward.demonstrations:
                return
        if self._fitter and not self._fitter.has_demonstrations():
            return
        self._refitter.start(encoder=bool(self._fitter and not self._fitter.encoder.fits))
        if not self._fitter:  # The critics warm up at once. A fitted encoder's warm up on practice.
            self._finish_refit()
            self.updater.budget += self.config.warm_up_updates
            while self._update():
                pass

    def _resume(self) -> None:
        load_from_store(self._store, self.config.capacity, self.buffer, self.registry, self._take_in)
        if self._labeller and self._labeller.follows:
            self._labeller.collect()  # These are the starting encoder's embeddings, which are replaced.
        restored = self._checkpointer.resume()
        self._finish_refit()
        self._trusted = done_has_earned_trust(self.registry.latest(), self._reward.record)
        if (
            self.registry.ticks and self._store.connection_ids()
        ):  # Imported demonstrations alone are no earlier run.
            _log.info(
                "resumed %d episodes (%d ticks), %s", self.registry.episodes, self.registry.ticks, restored
            )
        if self._refitter.ready:
            self._take_defaults()
            self.updater.budget = min(
                _MOST_MADE_UP, self._checkpointer.unlearned * self.config.updates_per_tick
            )
        self._take_labels()
        if self._checkpointer.reviewed and self._refitter.ready and not self._busy:
            _log.info("fitting the reward model to the verdicts of the review")
            self._refitter.start(encoder=False)
            self._finish_refit()
