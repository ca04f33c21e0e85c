"""The reward model's view of each tick: at once if the model is fast, and on a thread if it is slow."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Embedder, RewardModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Tick
from robot_rl.data.frame_reader import FrameReader
from robot_rl.data.store import IMPORTED
from robot_rl.reward_models.backbones.base import ENCODER
from robot_rl.reward_models.progress import ProgressModel

type EpisodeKey = tuple[str, int]
type Watcher = Callable[[Images, str], Embedder]
"""Does what a model's `watch` does, perhaps on another machine."""


class EmbeddingQueue:
    """Embeddings come out in the order in which their ticks went in."""

    def __init__(
        self,
        spec: RobotSpec,
        reader: FrameReader,
        model: RewardModel,
        reuse_features: bool,
        watchers: Sequence[Watcher] = (),
    ) -> None:
        """Each of the `watchers` has a thread, and a share of the actors."""
        if watchers and not model.slow:
            raise InputError("reward workers are for a slow reward model; this one runs in the learner")
        self._shares_encoder = type(model) is ProgressModel and model.settings["backbone"] == ENCODER
        if reuse_features and not self._shares_encoder:
            raise InputError(f"learner.reuse_features needs the default reward, on the backbone {ENCODER!r}")
        self._spec, self._reader, self._model, self._reuses = spec, reader, model, reuse_features
        self._embedders: dict[EpisodeKey, Embedder] = {}
        self._firsts: dict[EpisodeKey, Array] = {}
        self._queue: deque[tuple[EpisodeKey, Future[Array]]] = deque()
        self._lanes = [(watch, ThreadPoolExecutor(1, "reward")) for watch in watchers or [model.watch]]
        self._actors: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._queue)

    def put(self, tick: Tick, known: Array | None = None) -> None:
        """Refuses frames that do not decode, and whatever a fast model refuses."""
        future: Future[Array] = Future()
        watch, thread = self._lanes[self._actors.setdefault(tick.actor, len(self._actors)) % len(self._lanes)]
        if known is not None:
            future.set_result(known)
        elif (self._reuses and not tick.demonstration) or self._imported_with_features(tick):
            future.set_result(self._reuse(tick))
        elif self._model.slow:  # A long queue should hold JPEGs, not pixels.
            self._reader.check(self._spec, tick)
            future = thread.submit(self._embed, watch, tick)
        else:
            future.set_result(self._embed(watch, tick))
        self._queue.append(((tick.actor, tick.episode), future))

    def arrivals(self) -> Iterator[tuple[EpisodeKey, Array]]:
        """Never waits."""
        while self._queue and self._queue[0][1].done():
            key, future = self._queue.popleft()
            yield key, future.result()

    def close(self) -> None:
        """What is still queued is dropped: its ticks are stored, and are embedded when the run goes on."""
        for _, thread in self._lanes:
            thread.shutdown(cancel_futures=True)

    def _imported_with_features(self, tick: Tick) -> bool:
        return self._shares_encoder and tick.actor.startswith(IMPORTED) and bool(tick.features)

    def _reuse(self, tick: Tick) -> Array:
        """What `EncoderBackbone` would make of the frames, which the actor has already encoded."""
        key, features = (tick.actor, tick.episode), np.array(tick.features, np.float32)
        if not np.isfinite(features).all():
            raise InputError("a tick's features must be finite")
        first = self._firsts.pop(key, features) if tick.last else self._firsts.setdefault(key, features)
        return np.concatenate([features, first])

    def _embed(self, watch: Watcher, tick: Tick) -> Array:
        key, images = (tick.actor, tick.episode), self._reader.images(self._spec, tick)
        if key not in self._embedders:
            self._embedders[key] = watch(images, tick.instruction)
        return (self._embedders.pop(key) if tick.last else self._embedders[key])(images)
