"""What Ray runs on a cluster's nodes. Any of it may be killed at any moment, and started again elsewhere."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any
from uuid import uuid4

import ray
from msgspec.structs import replace

from robot_rl.core.errors import LinkError
from robot_rl.core.protocols import Embedder, RewardModel
from robot_rl.core.types import Array, Images
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.policy_server import serve_policy
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import open_runtime

_EPISODES = 2048
"""A reward worker keeps the embedders of so many, the newest."""


@dataclass(frozen=True)
class WorkerConfig:
    """The recipe and keys that Ray sends to a worker, which may share no disk with the learner."""

    recipe: Recipe
    keys: dict[str, bytes] | None
    """The files of a key folder."""

    @contextmanager
    def here(self) -> Iterator[Recipe]:
        """The recipe, with its keys in a private folder of this node."""
        with TemporaryDirectory(prefix="robot-rl-") as folder:
            for name, content in (self.keys or {}).items():
                Path(folder, name).write_bytes(content)
            yield replace(self.recipe, link=replace(self.recipe.link, keys=folder if self.keys else ""))


def act(config: WorkerConfig, learner: str, host: Any) -> None:
    """A restarted inference worker has a new address. Its actors give up, restart and ask for it."""
    server = ray.get(host.address.remote()) if host else None
    with (
        config.here() as recipe,
        open_runtime(recipe, server) as runtime,
        closing(recipe.teleop(runtime.robot)) as teleop,
    ):
        practise(runtime, teleop, learner)


class PolicyHost:
    """A Ray actor that serves the base policy on its node, and tells robots' actors the address."""

    def __init__(self, config: WorkerConfig) -> None:
        self._address: Future[str] = Future()
        self._serving = ThreadPoolExecutor(1).submit(self._serve, config)

    def address(self) -> str:
        """Raises whatever has ended the worker."""
        wait([self._address, self._serving], return_when=FIRST_COMPLETED)  # type: ignore[arg-type]
        if self._serving.done():
            self._serving.result()
        return self._address.result()

    def _serve(self, config: WorkerConfig) -> None:
        node = ray.util.get_node_ip_address() if config.keys else "127.0.0.1"
        with config.here() as recipe:
            serve_policy(recipe, f"tcp://{node}:0", self._address.set_result, Event())


class RewardHost:
    """A Ray actor that embeds frames for a slow reward model, so that the learner need not."""

    def __init__(self, config: WorkerConfig) -> None:
        recipe = config.recipe
        self._model: RewardModel = recipe.reward.on_device(recipe.device)(recipe.load_bundle())
        self._embedders: dict[str, Embedder] = {}

    def begin(self, episode: str, frames: list[Images], instruction: str) -> Array:
        """The embedding of the last of an episode's frames so far."""
        self._embedders[episode] = embedder = self._model.watch(frames[0], instruction)
        if len(self._embedders) > _EPISODES:
            del self._embedders[next(iter(self._embedders))]
        return [embedder(images) for images in frames][-1]

    def embed(self, episode: str, images: Images) -> Array | None:
        """None for an episode that it does not know, as after a restart."""
        return self._embedders[episode](images) if episode in self._embedders else None


class RemoteEmbedder:
    """An `Embedder` on a `RewardHost`. It keeps the episode's frames, since an embedder may have a memory."""

    def __init__(self, host: Any, patience: float, first: Images, instruction: str) -> None:
        self._host, self._patience, self._instruction = host, patience, instruction
        self._episode, self._frames = uuid4().hex, list[Images]()

    def __call__(self, images: Images) -> Array:
        self._frames.append(images)
        try:
            known = ray.get(self._host.embed.remote(self._episode, images), timeout=self._patience)
            if known is not None:
                return known
            begun = self._host.begin.remote(self._episode, self._frames, self._instruction)
            return ray.get(begun, timeout=self._patience * len(self._frames))
        except ray.exceptions.GetTimeoutError as error:
            raise LinkError(f"a reward worker did not answer within {self._patience:g} s") from error
