"""Adapting a Go2: walk and record, fit the simulator, retrain in it, and keep the result if it is better."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count, groupby
from pathlib import Path

import msgspec
import numpy as np

from robot_rl.actor.episode import Episode
from robot_rl.core.errors import InputError, Stopped
from robot_rl.core.protocols import Teleop
from robot_rl.core.seeds import episode_seed
from robot_rl.core.spec import require_match
from robot_rl.core.types import Outcome
from robot_rl.data.adaptation import Adaptation, Fit, Round, read_adaptation
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.data.files import write_atomically, write_json
from robot_rl.data.recorder import Recorder
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.loading import load_mlp, load_whole
from robot_rl.recipes.loader import dump_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.adaptation import write_adaptation_report
from robot_rl.reporting.results import withdraw_results
from robot_rl.reporting.terminal import progress
from robot_rl.robots.go2 import SPEC
from robot_rl.runtime.robot import RobotRuntime
from robot_rl.runtime.runs import require_absent, require_resumable, sole_writer
from robot_rl.runtime.session import Session
from robot_rl.sim.go2.findings import findings
from robot_rl.sim.go2.identification import identify, steps
from robot_rl.sim.go2.replay import stretches_of
from robot_rl.sim.go2.retraining import retrain
from robot_rl.sim.go2.trial import Walked, judge, objection

_log = logging.getLogger(__name__)
_CANDIDATES = "candidates"
_MOST_IDLE = 3
"""Episodes in a row in which the robot is not told to walk."""
_STEER = "Steer it forward, back, sideways and around, at all speeds"


def require_adaptable(recipe: Recipe, run: RunFolder) -> None:
    start = recipe.load_bundle()
    require_match(SPEC, start.spec, "adapt.rounds needs a Go2, and its model")
    load_mlp(start)
    if recipe.safety.dry_run:
        raise InputError("a robot that gets no commands cannot be identified; rehearse with `robot-rl eval`")
    if recipe.practice.episodes < 2:
        raise InputError("a round of adaptation needs 2 episodes or more: one to record, and one to try")
    require_resumable(run, recipe)
    if not run.adaptation.exists():
        require_absent(run.root / _CANDIDATES)


def adapt(runtime: RobotRuntime, teleop: Teleop, run: RunFolder) -> int:
    """Run what is left of the rounds, unless the operator stops. Returns how many ticks were late."""
    recipe = runtime.recipe
    with sole_writer(run):
        require_adaptable(recipe, run)
        rounds = read_adaptation(run).rounds
        withdraw_results(run)
        write_json(run.adaptation, Adaptation(rounds))
        write_atomically(run.recipe, dump_recipe(recipe))
        with closing(Recorder(run.store, runtime.clock.lockstep)) as recorder:
            job = _Rounds(runtime, teleop, recorder, run, rounds)
            with suppress(Stopped):
                job.run()
    write_adaptation_report(run)
    return job.late_ticks


@dataclass
class _Rounds:
    """Each step is stored as it ends, so a run that is started again goes on from there."""

    runtime: RobotRuntime
    teleop: Teleop
    recorder: Recorder
    folder: RunFolder
    rounds: list[Round]
    late_ticks: int = 0

    def __post_init__(self) -> None:
        self._recipe, name = self.runtime.recipe, self.runtime.recipe.actor.name
        with closing(EpisodeStore(self.folder.store)) as store:
            past, self._numbers = store.outcomes(), count(store.next_episode(name))
        self._session = Session(self.runtime, "Adaptation", self.teleop, self.recorder, past)
        self._episodes: dict[int, Walked | None] = {}
        self.runtime.console.store = self.folder.store

    def run(self) -> None:
        """Raises `Stopped` if the operator stops."""
        self._save()
        for number in range(self._recipe.adapt.rounds):
            if number == len(self.rounds) or not self.rounds[number].trial:
                self._round(number)

    def _round(self, number: int) -> None:
        rounds, trials = self.rounds, max(1, self._recipe.practice.episodes // 3)
        first = rounds[number - 1].next_episode if number else 0
        if number == len(rounds):
            self._walk("Recording", self._best(), first, self._recipe.practice.episodes - trials)
            fit = self._fit_and_retrain(self._walked(first), number)
            rounds.append(Round(fit, findings(fit.estimates), self._next_episode()))
            self._save()
        start = rounds[number].next_episode
        old, candidate = self._walked(first, start), Bundle.load(self._candidate(number))
        self._walk("Trying", candidate, start, trials, lambda new: objection(old, new, trials))
        trial = judge(old, self._walked(start))
        rounds[number] = replace(rounds[number], trial=trial, next_episode=self._next_episode())
        self._save()
        _log.info("%s", trial.sentence)

    def _walk(
        self,
        title: str,
        bundle: Bundle,
        first: int,
        episodes: int,
        give_up: Callable[[list[Walked]], str] = lambda _: "",
    ) -> None:
        """Until there are so many `episodes` from the `first` on. One without any walking does not count."""
        runtime, recipe = replace(self.runtime, policy=load_mlp(bundle)), self._recipe
        short = runtime.console.short_of(episodes, "episode", lambda: len(self._walked(first)))
        controller, idle = load_controller(bundle, recipe.residual), 0
        if self._session.attended:
            _log.info("%s %s policy. %s", title, "the new" if title == "Trying" else "the present", _STEER)
        with (
            runtime.actor(controller, Defaults.of(bundle).limits) as actor,
            progress(title, episodes) as show,
        ):
            while short() and not give_up(self._walked(first)):
                number = next(self._numbers)
                episode = Episode(number, episode_seed("adaptation", recipe.seed, number))
                outcome = self._session.run(actor, episode)
                self._session.await_peers(finishing=True)
                if runtime.console.stopped:
                    raise Stopped
                if outcome and outcome.counts:
                    idle = 0 if self._walked(number) else idle + 1
                    if idle == _MOST_IDLE:
                        raise InputError(f"the robot did not walk in {idle} episodes in a row. {_STEER}")
                    if idle:
                        _log.warning("The robot did not walk, so the episode does not count. %s", _STEER)
                show(len(self._walked(first)), "")
        self.late_ticks += actor.late_ticks

    def _fit_and_retrain(self, walked: list[Walked], number: int) -> Fit:
        config, best = self._recipe.adapt, self._best()
        seed = episode_seed("retraining", self._recipe.seed, number)
        stretches = stretches_of(piece for episode in walked for piece in episode.pieces)
        with self._computing("Identifying", steps(config.generations)) as step:
            fit = identify(stretches, load_whole(best, self._recipe.residual), config.generations, seed, step)
        _log.info("Found: %s", "; ".join(findings(fit.estimates)))
        with self._computing("Retraining", config.iterations) as step:
            backend = self._recipe.pretrain.backend
            candidate = retrain(load_mlp(best), fit.estimates, config.iterations, backend, seed, step)
        candidate.save(self._candidate(number))
        return fit

    @contextmanager
    def _computing(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields what to call after each step. The robot rests meanwhile, and Stop is heeded."""
        console, done = self.runtime.console, count(1)
        with progress(title, total) as show:

            def step() -> None:
                if console.stopped:
                    raise Stopped
                show(so_far := next(done), "")
                console.pause(f"{title.lower()} in simulation, {so_far / total:.0%} done")

            yield step
        console.status = msgspec.structs.replace(console.status, held="")

    def _walked(self, first: int, end: float = math.inf) -> list[Walked]:
        """A scripted operator's verdict is the simulator's truth, so only a person's is heeded."""
        outcomes = (
            o for o in self._session.labels.outcomes.values() if first <= o.episode < end and o.counts
        )
        return [
            replace(walked, rejected=self._session.attended and outcome.verdict is False)
            for outcome in outcomes
            if (walked := self._read(outcome))
        ]

    def _read(self, outcome: Outcome) -> Walked | None:
        """None if the robot did not walk. A new policy that falls at once has still been tried."""
        if outcome.episode not in self._episodes:
            with closing(EpisodeStore(self.folder.store)) as store:
                ticks = list(store.episode(outcome.actor, outcome.episode))
            runs = groupby(ticks, lambda tick: tick.control == "policy")
            pieces = [np.array([tick.state for tick in run], np.float32) for driven, run in runs if driven]
            on_trial = bool(self.rounds) and not self.rounds[-1].trial
            useful = stretches_of(pieces) or (on_trial and ticks[-1].crashed)
            self._episodes[outcome.episode] = Walked(pieces, ticks[-1].crashed) if useful else None
        return self._episodes[outcome.episode]

    def _next_episode(self) -> int:
        return max(self._session.labels.outcomes) + 1

    def _candidate(self, number: int) -> Path:
        return self.folder.root / _CANDIDATES / str(number + 1)

    def _best(self) -> Bundle:
        kept = [number for number, each in enumerate(self.rounds) if each.kept]
        return Bundle.load(self._candidate(kept[-1])) if kept else self._recipe.load_bundle()

    def _save(self) -> None:
        write_json(self.folder.adaptation, Adaptation(self.rounds))
        self._best().save(self.folder.bundle)
