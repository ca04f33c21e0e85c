"""The learner's side of the fitted encoder: every episode's pictures, and its features as a cache."""

import logging
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.pauses import hesitations
from robot_rl.core.records import STUCK, usual_length
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Tick
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.pictures import PictureCache, PictureFile
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.episode_buffer import SKIPPED, EpisodeBuffer
from robot_rl.policies.devices import Device
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.loading import fitted_part
from robot_rl.policies.parts import FITTED
from robot_rl.rl.config import EncoderConfig
from robot_rl.rl.encoder_checks import head_is_better, imitates, objection, withhold
from robot_rl.rl.encoder_dataset import EncoderEpisode, features_of
from robot_rl.rl.encoder_training import fit
from robot_rl.rl.hindsight import review

_log = logging.getLogger(__name__)
_FROM_SCRATCH = 5, 12
"""A fit from new weights has `steps` for each 100 ticks of success, but at least and at most so often."""
_RESTARTS = 10, 20, 30, 40, 60, 80, 100
"""A fit begins anew at so many episodes. An encoder that was first fitted to a few has learned their scenes
by heart, and is slow to unlearn that."""
_LAST_RESTART = 3
"""It has this many times the steps, since it has the most to learn and every later fit goes on from it."""


@dataclass(frozen=True)
class Refit:
    """A fit of the encoder that has passed its check."""

    encoder: FittedEncoder
    features: dict[EpisodeKey, Array]
    """Of the episodes that it was fitted to."""
    losses: dict[str, float]
    anew: bool = False
    """Its features have nothing in common with those before."""
    settling: int = 0
    """Updates that bring the critics and the residual onto its features before an actor gets them."""


@dataclass
class _Track:
    instruction: str
    pictures: PictureFile
    first: Array | None = None
    """The features of its first frame."""
    hesitations: Array | None = None


class EncoderFitter:
    """Encodes ticks as they come, and plans the refits of the encoder to all that have come."""

    def __init__(
        self,
        config: EncoderConfig,
        buffer: EpisodeBuffer,
        encoder: FittedEncoder,
        seed: int,
        cloned: bool,
        device: Device,
        pictures: PictureCache,
    ) -> None:
        """A base policy that was `cloned` from these demonstrations knows nothing that the head does not."""
        self._config, self._buffer, self._seed, self._cloned = config, buffer, seed, cloned
        self._device = device.where
        self._pictures = pictures
        self._tracks: dict[EpisodeKey, _Track] = {}
        self._fitted_to: set[EpisodeKey] = set()
        self.use(encoder)

    def use(self, encoder: FittedEncoder) -> None:
        """Every episode's features are stale until `features` has been asked for them."""
        self.encoder = encoder.to(self._device)
        self.part: Part = fitted_part(encoder)
        self._buffer.controller = load_controller(
            Bundle(encoder.spec, {FITTED: self.part}), self._buffer.controller.policy.config
        )

    def restore(self, encoder: FittedEncoder) -> None:
        """A saved one may have been fitted to any stored episode, so none of those can check a refit."""
        self.use(encoder)
        self._fitted_to = set(self._buffer.episodes)

    def see(self, tick: Tick) -> tuple[Array, Array]:
        """The features of a new tick, and those of its episode's first."""
        key = tick.actor, tick.episode
        track = self._tracks[key] if tick.index else _Track(tick.instruction, self._pictures.open(tick))
        pictures = self._pictures.take(track.pictures, tick)
        self._tracks[key] = track
        features = self.encoder.encode_all(pictures[None], track.instruction)[0]
        if track.first is None:
            track.first = features
        return features, track.first

    def features(self, key: EpisodeKey, known: Array | None) -> Array:
        track = self._tracks[key]
        if known is None:
            known = _features(self.encoder, track.pictures, track.instruction)
        track.first = known[0]
        return known

    def forget(self, keys: list[EpisodeKey]) -> None:
        for key in keys:
            del self._tracks[key]

    def close(self) -> None:
        self._pictures.close([track.pictures for track in self._tracks.values()])

    def has_demonstrations(self) -> bool:
        """Those of a dry run, for one, hold no command to learn from."""
        return any(e.demonstration and e.success for e in self._examples().values())

    def plan(self) -> Callable[[Event], Refit | None]:
        """A fit to the episodes so far, for another thread to run. It gives None if its check fails."""
        self._pictures.keep_only([track.pictures for track in self._tracks.values()])  # No fit is reading.
        examples, current = self._examples(), self.encoder
        newest = [key for key in examples if key not in self._fitted_to]
        self._fitted_to = set(examples)
        return lambda stop: self._fit(current, examples, newest, stop)

    def _examples(self) -> dict[EpisodeKey, EncoderEpisode]:
        examples = {}
        for key, episode in self._buffer.episodes.items():
            outcome, track, kept = episode.outcome, self._tracks[key], np.array(episode.rows) != SKIPPED
            if outcome and outcome.verdict is not None and not outcome.discarded and kept.sum() > 1:
                examples[key] = example = EncoderEpisode(
                    pictures=track.pictures,
                    ticks=np.flatnonzero(kept),
                    instruction=track.instruction,
                    state=episode.states.array[kept],
                    action=episode.executed.array[kept],
                    base=episode.bases.array[kept],
                    human=np.array(episode.human)[kept],
                    demonstration=outcome.demonstration,
                    success=outcome.verdict,
                    open_ended=not (outcome.demonstration or outcome.operator_ended),
                    unrealistic=np.broadcast_to(episode.unrealistic, kept.shape)[kept],
                )
                if outcome.demonstration:
                    if track.hesitations is None:
                        track.hesitations = _hesitations(self.encoder.spec, example)
                    examples[key] = replace(example, idle=track.hesitations)
        return examples

    def _fit(
        self,
        current: FittedEncoder,
        examples: dict[EpisodeKey, EncoderEpisode],
        newest: list[EpisodeKey],
        stop: Event,
    ) -> Refit | None:
        rng, steps = np.random.default_rng([self._seed, len(examples)]), self._config.steps
        start, episodes = deepcopy(current), list(examples.values())
        if not (shown := [e for e in episodes if e.demonstration and e.success]):
            return None
        usual, rate = usual_length([len(e.human) for e in shown]), start.spec.rate_hz
        fluent = [e for e in shown if len(e.human) <= STUCK * usual]
        states = np.concatenate([e.state[:-1] for e in fluent])
        if not current.fits:
            start.units.measure(states, np.concatenate([e.action[:-1] for e in fluent]))
        reached = [count for count in _restarts(len(shown)) if 0 <= len(episodes) - count < len(newest)]
        if anew := bool(current.fits and reached):
            start = current.untrained()
        if anew or not current.fits:
            ticks = len(states) + sum(len(e.state) for e in episodes if e.success and not e.demonstration)
            steps *= int(np.clip(ticks // 100, *_FROM_SCRATCH))
        settling = steps if current.fits else 0
        if _RESTARTS[-1] in reached:
            steps *= _LAST_RESTART
        examples = review(examples, start.units, rate)
        if current.fits:
            examples |= {key: withhold(examples[key], rate, rng) for key in newest}
        encoder, losses = fit(start, list(examples.values()), steps, self._device, rng, stop)
        unseen = [examples[key] for key in newest]
        if stop.is_set():
            return None
        if cause := objection(encoder, current, unseen):
            if not current.fits:
                raise InputError(f"the encoder could not be fitted to the demonstrations: {cause}")
            _log.info("A refit of the encoder is not used: %s", cause)
            return None
        encoder.fits.add_(1)
        if not encoder.drives and (
            imitates(encoder, shown) if self._cloned else head_is_better(current, unseen, episodes)
        ):
            _log.info("The imitation head now chooses the actions in place of the base policy")
            encoder.drives.fill_(True)
        features = {key: _features(encoder, e.pictures, e.instruction) for key, e in examples.items()}
        return Refit(encoder, features, losses, anew, settling)


def _restarts(demonstrations: int) -> list[int]:
    """A short fit from new weights loses more than it gains until practice outnumbers the demonstrations."""
    return [count for count in _RESTARTS[:-1] if count > 2 * demonstrations] + [_RESTARTS[-1]]


def _features(encoder: FittedEncoder, pictures: Array | PictureFile, instruction: str) -> Array:
    return features_of(encoder, pictures, np.arange(len(pictures)), instruction)


def _hesitations(spec: RobotSpec, shown: EncoderEpisode) -> Array:
    return hesitations(spec, shown.state, shown.action, lambda row: list(shown.pictures[shown.ticks[row]]))
