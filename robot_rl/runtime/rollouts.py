"""Rollouts of a policy in parallel worlds, under the actor's own scheduler, delay and safety limits."""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch

from robot_rl.actor.config import ActorConfig
from robot_rl.actor.scheduler import PlannedRequest, Scheduler
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array, Observation, Query
from robot_rl.policies.normaliser import Normaliser
from robot_rl.policies.stochastic import Samples, StochasticPolicy
from robot_rl.rl.ppo import Rollout
from robot_rl.runtime.progress_potential import ProgressPotential
from robot_rl.sim.batched.worlds import Instructed, RendersOnDemand, Step, Worlds


@dataclass(frozen=True)
class Ended:
    """An episode that ended in a rollout. `success` is None if its world does not judge."""

    reward: float
    success: bool | None


@dataclass
class _Chunk:
    """A chunk from its request on. It becomes a transition from its first tick to that of the next."""

    number: int
    due: int
    answer: Future[tuple[Array, Samples]]
    row: int
    potential: float
    truth: Array
    """At the request, so that it goes with the frames."""
    seen: Array = field(default_factory=lambda: np.zeros(0))
    reward: float = 0.0
    survival: float = 1.0

    def sample(self) -> Samples:
        return {key: values[self.row] for key, values in self.answer.result()[1].items()} | {
            "truth": self.truth
        }


@dataclass
class _Episode:
    scheduler: Scheduler
    tick: int = 0
    reward: float = 0.0
    success: bool = False
    asked: _Chunk | None = None
    arrived: dict[int, _Chunk] = field(default_factory=dict)
    running: _Chunk | None = None


class Rollouts:
    """The worlds step on the calling thread, and go on while another thread works out the chunks.

    The critic is given the simulator's truth at a chunk's first tick, and not at its request. No chunk has
    any effect before then, so that is a sound baseline, and it needs no account of the queued actions.
    It is also given the episode's time, because a timeout counts as the episode's end.
    """

    def __init__(
        self,
        worlds: Worlds,
        policy: StochasticPolicy,
        motion: MotionModel,
        config: ActorConfig,
        seed: int,
        potential: ProgressPotential | None = None,
    ) -> None:
        """`config` has the mode and the horizon that the actor would choose for this policy."""
        self._worlds, self._policy, self._motion, self._config = worlds, policy, motion, config
        self._potential, self._normaliser = potential, Normaliser(worlds.spec)
        self._generator, self._rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
        self._inference = ThreadPoolExecutor(1, "inference")
        self._seen = worlds.reset()
        self._holds = motion.hold(self._seen.state.cpu().numpy())
        self._episodes = [self._begin() for _ in range(worlds.count)]
        self._finished: list[tuple[int, _Chunk, _Chunk | None]] = []
        self._ended: list[Ended] = []
        self._overlaps = False
        self.seconds = defaultdict[str, float](float)
        """Processor time so far, by stage."""
        self.ticks, truth = 0, self._seen.privileged.shape[1]
        self.critic_inputs = (truth or policy.features) + self._normaliser.state_size + 1

    def collect(self, chunks: int) -> tuple[Rollout, list[Ended]]:
        """At least so many transitions. The policy is idle afterwards, so that its weights may change."""
        while len(self._finished) < chunks:
            self._tick()
            if len(self._ended) > 3 * self._worlds.count and not self._finished:
                raise InputError("the episodes end before their first chunk arrives; lower actor.delay")
        self._inference.submit(int).result()
        self._overlaps = True  # Warp has now captured its graphs, which other work on a GPU would spoil.
        finished, ended, self._finished, self._ended = self._finished, self._ended, [], []
        rows = [chunk.sample() for _, chunk, _ in finished]
        continues = np.array([chunk.survival if after else 0 for _, chunk, after in finished], np.float32)
        rewards = np.array([chunk.reward for _, chunk, _ in finished], np.float32)
        if self._potential:
            potentials = [(chunk.potential, (after or chunk).potential) for _, chunk, after in finished]
            now, following = np.array(potentials, np.float32).T
            rewards += self._potential.shaping(now, following, continues)
        rollout = Rollout(
            {key: np.array([row[key] for row in rows]) for key in rows[0]},
            np.array([world for world, _, _ in finished]),
            np.stack([chunk.seen for _, chunk, _ in finished]),
            rewards,
            continues,
            np.stack([(after or chunk).seen for _, chunk, after in finished]),
        )
        return rollout, ended

    def close(self) -> None:
        self._inference.shutdown(cancel_futures=True)

    def _begin(self) -> _Episode:
        config = self._config
        assert config.inference != "auto"
        latency = config.delay + config.delay_jitter
        return _Episode(
            Scheduler(self._motion, config.inference, config.horizon, latency, config.quantisation)
        )

    def _tick(self) -> None:
        states, motion = self._seen.state.cpu().numpy(), self._motion
        commanded = motion.commanded(states, self._holds)
        self._deliver()
        planned = {w: e.scheduler.plan(e.tick, states[w]) for w, e in enumerate(self._episodes)}
        if requests := {world: request for world, request in planned.items() if request}:
            self._ask(requests, states)
            self._deliver()
        commands = self._actions(states)
        for limit in (motion.limit_speed, motion.limit_workspace):  # As in `SafetyLayer.clear`.
            commands = limit(states, limit(commanded, commands))
        self._holds = motion.hold_after(commands)
        with self._timing("physics"):
            step = self._worlds.step(torch.as_tensor(commands, device=self._worlds.device))
        self._seen, self.ticks = step.seen, self.ticks + len(states)
        self._account(step)

    def _ask(self, requests: dict[int, PlannedRequest], states: Array) -> None:
        worlds, config = self._worlds, self._config
        which = torch.as_tensor(np.isin(np.arange(worlds.count), list(requests)), device=worlds.device)
        with self._timing("rendering"):
            drawn = (
                worlds.render(which)
                if isinstance(worlds, RendersOnDemand)
                else {name: frames[which] for name, frames in self._seen.images.items()}
            )
            images = {name: frames.cpu().numpy() for name, frames in drawn.items()}
        instructions = worlds.instructions if isinstance(worlds, Instructed) else [""] * worlds.count
        queries = []
        for row, (world, request) in enumerate(requests.items()):
            seen = Observation(
                {k: v[row] for k, v in images.items()}, states[world], instructions[world], 0.0
            )
            queries.append(Query(seen, request.future_state, request.lead * config.quantisation))
        answer, truth = self._inference.submit(self._sample, queries), self._seen.privileged.cpu().numpy()
        if not self._overlaps:
            answer.result()
        for row, (world, request) in enumerate(requests.items()):
            due = request.asked + config.delay + int(self._rng.integers(config.delay_jitter + 1))
            seen, first = queries[row].observation, request.asked == 0
            potential = self._potential(world, seen, first) if self._potential else 0.0
            self._episodes[world].asked = _Chunk(request.chunk, due, answer, row, potential, truth[world])

    def _sample(self, queries: list[Query]) -> tuple[Array, Samples]:
        with self._timing("inference"):
            return self._policy.sample(queries, self._generator)

    def _deliver(self) -> None:
        for episode in self._episodes:
            if (chunk := episode.asked) and chunk.due <= episode.tick:
                episode.scheduler.receive(episode.tick, chunk.number, chunk.answer.result()[0][chunk.row])
                episode.asked, episode.arrived[chunk.number] = None, chunk

    def _actions(self, states: Array) -> Array:
        """Each world's queued action, or a hold. A chunk's first action ends the transition before it."""
        actions = self._holds.copy()
        truth = np.concatenate([self._seen.privileged.cpu().numpy(), self._normaliser.state(states)], 1)
        for world, episode in enumerate(self._episodes):
            if not (queued := episode.scheduler.pop(episode.tick)):
                continue
            actions[world] = queued.action
            if chunk := episode.arrived.pop(queued.chunk, None):
                # Where the world tells no truth, the critic has only the policy's view of the scene.
                features = () if self._seen.privileged.shape[1] else chunk.sample()["features"]
                elapsed = [episode.tick / self._config.max_ticks]
                chunk.seen = np.concatenate([truth[world], features, elapsed], dtype=np.float32)
                if episode.running:
                    self._finished.append((world, episode.running, chunk))
                episode.running = chunk
        return actions

    def _account(self, step: Step) -> None:
        judged = "success" in step.measures
        successes = step.measures["success"] if judged else torch.zeros_like(step.reward)
        columns = step.reward, step.survival, successes, step.terminated | step.truncated
        for world, (reward, survival, success, ended) in enumerate(
            zip(*(c.tolist() for c in columns), strict=True)
        ):
            episode = self._episodes[world]
            episode.tick, episode.reward = episode.tick + 1, episode.reward + reward
            episode.success |= bool(success)
            if chunk := episode.running:
                chunk.survival *= survival
                chunk.reward += chunk.survival * reward
            if ended:
                self._finished += [(world, chunk, None)] if chunk else []
                self._ended.append(Ended(episode.reward, episode.success if judged else None))
                self._episodes[world] = self._begin()
                self._holds[world] = self._motion.hold(step.seen.state[world].cpu().numpy())

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.seconds[stage] += time.thread_time() - began
