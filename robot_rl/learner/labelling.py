"""The reward model at work: labelling ticks as their embeddings arrive, and learning from verdicts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import msgspec
import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import RewardModel
from robot_rl.core.types import Array, Images, LabelledEpisode, Outcome, Tick
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.frame_reader import FrameReader
from robot_rl.data.frames import fingerprint
from robot_rl.data.store import Label
from robot_rl.learner.embedding import EmbeddingQueue, EpisodeKey, Watcher
from robot_rl.learner.episode_buffer import SKIPPED, EpisodeBuffer
from robot_rl.learner.rows import Rows
from robot_rl.policies.parts import FITTED
from robot_rl.reward_models.loading import reward_part
from robot_rl.reward_models.shaping import DoneGuard
from robot_rl.reward_models.training.mismatch import mismatches, spaced
from robot_rl.reward_models.training.thinning import stride_for, thinned

_EARLY_S = 1.0
"""A done that is taken back more than this long before the episode's end was wrong."""
_MOST_FINGERPRINTS = 20_000
"""More would not fit in a bundle's manifest."""

type RewardFit = Callable[[Part | None, Mapping[EpisodeKey, Array], bool], RewardModel | None]
"""From the fitted encoder, its features of each episode if they are new, and whether it began anew."""


@dataclass
class _Seen:
    embeddings: Rows = field(default_factory=Rows)
    """Of a model that follows the fitted encoder only the features, without the first frame's."""
    instruction: str = ""
    mismatches: list[LabelledEpisode] = field(default_factory=list)
    instructions: int = 0
    """How many the run had when the `mismatches` were made."""
    fingerprint: str = ""
    done_at: int | None = None
    done_now: bool = False
    probability: float = 0.0
    """Of done, at the last labelled tick."""
    most: float | None = None
    """The most that it has held for as many frames as the guard asks, while the episode ran."""


class RewardLabeller:
    """Labels ticks with the reward model's progress and done, and refits that model to the verdicts."""

    def __init__(
        self,
        start: Bundle,
        buffer: EpisodeBuffer,
        reader: FrameReader,
        model: RewardModel,
        make: Callable[[Bundle], RewardModel],
        guard: DoneGuard,
        reuse_features: bool,
        watchers: Sequence[Watcher] = (),
    ) -> None:
        """`make` gives another model like this one, for a fit that leaves this one in use."""
        self._start, self._spec, self._buffer, self._reader = start, start.spec, buffer, reader
        self.model, self._make, self._guard = model, make, guard
        self.follows = model.settings.get("backbone") == FITTED
        """Whether the model reads the fitted encoder's features, and so changes with it."""
        self._trained_on: dict[str, None] = {}
        self._queue = EmbeddingQueue(start.spec, reader, model, reuse_features, watchers)
        self._seen: dict[EpisodeKey, _Seen] = defaultdict(_Seen)
        self._instructions: set[str] = set()
        self.slow, self.version = model.slow, 0
        """How many times the reward model has been fitted. At 0 nothing is labelled."""

    @property
    def backlog(self) -> int:
        """Ticks whose embeddings have not arrived."""
        return len(self._queue)

    def expect(self, tick: Tick, embedding: Array | None = None) -> None:
        """Start on a new tick, which `EpisodeBuffer` must have before the next `collect`."""
        self._queue.put(tick, embedding)
        self._instructions.add(tick.instruction)
        if not tick.index:
            self._seen[tick.actor, tick.episode].instruction = tick.instruction

    def collect(self) -> list[Label]:
        """Label the ticks whose embeddings have arrived since the last call."""
        firsts: dict[EpisodeKey, int] = {}
        for key, embedding in self._queue.arrivals():
            if key in self._buffer.episodes:
                firsts.setdefault(key, len(self._seen[key].embeddings))
                self._seen[key].embeddings.append(
                    embedding[: len(embedding) // 2] if self.follows else embedding
                )
        return [label for key, first in firsts.items() for label in self.label(key, first)]

    def embedded(self, key: EpisodeKey) -> Array | None:
        """The episode's embeddings, once it has ended and all have arrived."""
        episode, embeddings = self._buffer.episodes[key], self._seen[key].embeddings
        return embeddings.array if episode.outcome and len(embeddings) == len(episode.rows) else None

    def forget(self, keys: list[EpisodeKey]) -> None:
        for key in keys:
            self._seen.pop(key, None)

    def rewrite(self, key: EpisodeKey, features: Array) -> None:
        """Take up a new encoder's features of the episode."""
        if self.follows:
            self._seen[key].embeddings = Rows(features)

    def done(self, key: EpisodeKey) -> bool:
        return self._seen[key].done_at is not None

    def probability(self, key: EpisodeKey) -> float:
        return self._seen[key].probability

    def with_done(self, outcome: Outcome) -> Outcome:
        """The outcome, with what the learned done said while the episode ran."""
        seen = self._seen.get((outcome.actor, outcome.episode))
        outcome = msgspec.structs.replace(outcome, done_probability=seen.most if seen else None)
        if not seen or seen.done_at is None:
            return outcome
        long = outcome.ticks - seen.done_at > _EARLY_S * self._spec.rate_hz
        early = long and not (seen.done_now or outcome.terminated)
        return msgspec.structs.replace(outcome, done_at=seen.done_at, done_early=early)

    def newest(self, key: EpisodeKey) -> int | None:
        """The index of the episode's last labelled tick."""
        return len(self._seen[key].embeddings) - 1 if self.version and self._seen[key].embeddings else None

    def label(self, key: EpisodeKey, first: int = 0) -> list[Label]:
        """Label an episode's embedded ticks from `first` on, in replay, and return the labels."""
        seen, episode = self._seen[key], self._buffer.episodes[key]
        if not self.version or first >= len(seen.embeddings):
            return []
        whole = episode.outcome is not None and len(seen.embeddings) == len(episode.rows)
        first *= not whole
        # A robot that is held still shows one frame many times: no further evidence, and none against.
        earlier = (index for index in reversed(range(first)) if episode.rows[index] != SKIPPED)
        before = sorted(islice(earlier, self._guard.frames - 1))
        ticks = [*before, *range(first, len(seen.embeddings))]
        progress, sure = self.model.score(self._rows(seen.embeddings.array, ticks))
        rows, seen.probability = np.array([episode.rows[index] for index in ticks]), float(sure[-1])
        done: Array = np.zeros(len(ticks), bool)
        if (kept := rows != SKIPPED).any():
            done[kept] = self._guard(sure[kept], episode.states.array[ticks][kept])
            if not episode.outcome:
                seen.done_now = bool(done[kept][-1])
                seen.most = max(seen.most or 0.0, self._guard.held(sure[kept]))
                if seen.done_at is None and done.any():
                    seen.done_at = ticks[int(done.argmax())]
            elif whole and (verdict := episode.outcome.operator_verdict) is not None:
                done[kept] = _by_verdict(done[kept], verdict)
        progress, done, rows, kept = (column[len(before) :] for column in (progress, done, rows, kept))
        self._buffer.replay.label(rows[kept], progress[kept], done[kept])
        scores = enumerate(zip(progress.tolist(), done.tolist(), strict=True), first)
        return [(*key, index, value, flag, self.version) for index, (value, flag) in scores]

    def judged(self) -> dict[EpisodeKey, Outcome]:
        """The episodes that have an operator's verdict and are embedded to their end.

        A model that learned from its own verdicts would only grow surer of its mistakes.
        """
        return {
            key: outcome
            for key, episode in self._buffer.episodes.items()
            if (outcome := episode.outcome) and outcome.operator_verdict is not None and not outcome.discarded
            if self.embedded(key) is not None
        }

    def plan(self) -> RewardFit:
        """A fit to the episodes so far, for another thread to run."""
        judged, instructions = self.judged(), set(self._instructions)
        seen, weights = {key: self._seen[key] for key in judged}, self.model.weights()
        known = {key: seen[key].embeddings.array for key in judged}
        if not any(outcome.verdict for outcome in judged.values()):
            return lambda encoder, features, anew: None
        if self.slow:  # Too large to have twice. Its labels are late in any case.
            self.model.fit(self._examples(judged, known))
            self._note(seen)
            return lambda encoder, features, anew: self.model

        def fit(encoder: Part | None, features: Mapping[EpisodeKey, Array], anew: bool) -> RewardModel:
            model, embeddings = self._made(encoder, None if anew and self.follows else weights), known
            if renewed := self.follows and bool(features):
                embeddings = {key: features[key] for key in judged if key in features}
            for key, rows in embeddings.items():
                if judged[key].demonstration and (renewed or seen[key].instructions != len(instructions)):
                    self._mismatch(model, key, seen[key], rows, instructions)
            mismatched = (episode for key in embeddings for episode in seen[key].mismatches)
            model.fit([*self._examples(judged, embeddings), *mismatched])
            self._note(seen)
            return model

        return fit

    def adopt(self, model: RewardModel) -> None:
        """What a `plan` gave. Labels are stale until each episode is labelled again."""
        self.model, self.version = model, self.version + 1

    def parts(self) -> dict[str, Part]:
        return {"reward": reward_part(self.model, trained_on=list(self._trained_on)[-_MOST_FINGERPRINTS:])}

    def restore(self, checkpoint: Bundle) -> None:
        part = checkpoint.part("reward", "reward_model", dict)[0]
        self._trained_on = dict.fromkeys(part.config.get("trained_on", ()))
        if self.follows:
            self.model = self._made(checkpoint.part(FITTED, FITTED, dict)[0], part.weights)
        self.model.load_weights(part.weights)

    def close(self) -> None:
        self._queue.close()

    def _rows(self, embeddings: Array, ticks: Sequence[int] | Array) -> Array:
        """As the model reads them. `EncoderBackbone` puts the first frame's features after each frame's."""
        rows = embeddings[ticks]
        return np.hstack([rows, np.broadcast_to(embeddings[0], rows.shape)]) if self.follows else rows

    def _examples(
        self, outcomes: Mapping[EpisodeKey, Outcome], embeddings: Mapping[EpisodeKey, Array]
    ) -> list[LabelledEpisode]:
        stride, examples = stride_for(map(len, embeddings.values()), self._spec.rate_hz), []
        for key, rows in embeddings.items():
            outcome, ticks = outcomes[key], thinned(len(rows), stride)
            examples.append(
                LabelledEpisode(
                    self._rows(rows, ticks),
                    bool(outcome.verdict),
                    outcome.demonstration,
                    outcome.terminated,
                    rate_hz=self._spec.rate_hz / stride,
                    done_at=None if outcome.done_at is None else int(np.searchsorted(ticks, outcome.done_at)),
                    timed_out=not (outcome.terminated or outcome.operator_ended or outcome.demonstration),
                )
            )
        return examples

    def _made(self, encoder: Part | None, weights: Mapping[str, Array] | None) -> RewardModel:
        parts = {**self._start.parts, FITTED: encoder} if encoder else self._start.parts
        model = self._make(Bundle(self._spec, parts))
        if weights is not None:
            model.load_weights(weights)
        return model

    def _note(self, fitted_to: Mapping[EpisodeKey, _Seen]) -> None:
        """So that `reward eval` does not take these episodes for held out."""
        for key, seen in fitted_to.items():
            for first in self._frames(key, [] if seen.fingerprint else [0]):
                cameras = self.model.settings.get("cameras", first)
                seen.fingerprint = fingerprint([first[name] for name in cameras], len(seen.embeddings))
        self._trained_on = self._trained_on | dict.fromkeys(seen.fingerprint for seen in fitted_to.values())

    def _mismatch(
        self, model: RewardModel, key: EpisodeKey, seen: _Seen, embeddings: Array, instructions: set[str]
    ) -> None:
        seen.mismatches, seen.instructions, chosen = [], len(instructions), spaced(len(embeddings))
        if (others := instructions - {seen.instruction}) and (frames := self._frames(key, chosen)):
            rng = np.random.default_rng(len(embeddings))
            seen.mismatches = mismatches(model, frames, self._rows(embeddings, chosen), others, rng)

    def _frames(self, key: EpisodeKey, indices: list[int]) -> list[Images]:
        """None while a full disk keeps the episode out of the store."""
        try:
            return self._reader.stored(self._spec, *key, indices) if indices else []
        except (InputError, OSError):
            return []


def _by_verdict(done: Array, success: bool) -> Array:
    """No frame of a failure is done. A success is done at its end, and as long before as the model says."""
    lasting: Array = np.logical_and.accumulate(done[::-1])[::-1] & success
    lasting[0], lasting[-1] = False, success
    return lasting
