"""The reward model's view of each tick: at once if the model is fast, and on a thread if it is slow."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from robot_rl.core.protocols import Embedder, RewardModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Tick
from robot_rl.data.frames import decode_frames

type EpisodeKey = tuple[str, int]


class EmbeddingQueue:
    """Embeddings come out in the order in which their ticks went in."""

    def __init__(self, spec: RobotSpec, model: RewardModel) -> None:
        self._spec, self._model = spec, model
        self._embedders: dict[EpisodeKey, Embedder] = {}
        self._queue: deque[tuple[EpisodeKey, Future[Array]]] = deque()
        self._worker = ThreadPoolExecutor(1, "reward")

    def __len__(self) -> int:
        return len(self._queue)

    def put(self, tick: Tick) -> None:
        """Refuses frames that do not decode, and whatever a fast model refuses."""
        images = decode_frames(self._spec, tick.frames)
        if self._model.slow:  # A long queue should hold JPEGs, not pixels.
            future = self._worker.submit(lambda: self._embed(tick, decode_frames(self._spec, tick.frames)))
        else:
            future = Future()
            future.set_result(self._embed(tick, images))
        self._queue.append(((tick.actor, tick.episode), future))

    def arrivals(self) -> Iterator[tuple[EpisodeKey, Array]]:
        """Never waits."""
        while self._queue and self._queue[0][1].done():
            key, future = self._queue.popleft()
            yield key, future.result()

    def close(self) -> None:
        """What is still queued is dropped: its ticks are stored, and are embedded when the run goes on."""
        self._worker.shutdown(cancel_futures=True)

    def _embed(self, tick: Tick, images: Images) -> Array:
        key = tick.actor, tick.episode
        if key not in self._embedders:
            self._embedders[key] = self._model.watch(images, tick.instruction)
        return (self._embedders.pop(key) if tick.last else self._embedders[key])(images)
