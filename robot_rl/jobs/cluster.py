"""A learner on this machine, with simulated actors and their workers placed and restarted by Ray."""

import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event

import ray
from msgspec.structs import replace

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.plugins import load_class
from robot_rl.core.protocols import Simulated
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.learner import serve_learner
from robot_rl.runtime.ray_workers import PolicyHost, RemoteEmbedder, RewardHost, WorkerConfig, act
from robot_rl.runtime.runs import resumed_recipe
from robot_rl.transport.addresses import require_address
from robot_rl.transport.keys import SERVER, make_keys

_MOST = 1024
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClusterSize:
    """How many actors and workers Ray is to place, and how much of a GPU each worker gets."""

    actors: int
    servers: int
    """Inference workers for the actors to share. With none, each starts its own."""
    rewards: int
    """Workers that embed frames for a slow reward model. With none, the learner does."""
    gpus: float
    """Of each worker."""


@dataclass(frozen=True)
class Result:
    """How many episodes each actor of a cluster ran, and where the trained bundle is."""

    episodes: dict[str, int]
    """Of practice, by actor."""
    bundle: str


def train_on_cluster(recipe: Recipe, out: Path, head: str, bind: str, size: ClusterSize) -> Result:
    """Returns when each actor has done the recipe's episodes. A run that is already in `out` goes on."""
    recipe = resumed_recipe(RunFolder(out.resolve()), recipe)
    _require_placeable(recipe, size)
    require_address(bind, recipe.link.keys)
    names, run, stop = [f"sim-{number}" for number in range(size.actors)], RunFolder(out.resolve()), Event()
    keys, futures = _keys(recipe, names), dict[str, Future[None]]()
    shared = replace(recipe, console=replace(recipe.console, enabled=False))
    with _joined(head):
        # Workers reserve no core: an actor that waits for one must never be what keeps it from starting.
        host = partial(ray.remote, num_cpus=0, num_gpus=size.gpus, max_restarts=-1, max_task_retries=-1)
        servers, rewards = (
            [
                host(scheduling_strategy="SPREAD")(kind).remote(WorkerConfig(shared, keys.get(SERVER)))
                for _ in range(n)
            ]
            for kind, n in ((PolicyHost, size.servers), (RewardHost, size.rewards))
        )
        actor = ray.remote(max_retries=-1, retry_exceptions=[LinkError], scheduling_strategy="SPREAD")(act)

        def finished(future: Future[None]) -> None:
            if future.exception() or all(each.done() for each in futures.values()):
                stop.set()

        def ready(address: str) -> None:
            address = address.replace("0.0.0.0", ray.util.get_node_ip_address())
            _log.info("The learner listens on %s", address)
            for number, name in enumerate(names):
                own = replace(shared, actor=replace(shared.actor, name=name))
                server = servers[number % len(servers)] if servers else None
                futures[name] = actor.remote(WorkerConfig(own, keys.get(name)), address, server).future()
            for future in futures.values():
                future.add_done_callback(finished)

        watchers = [partial(RemoteEmbedder, worker, recipe.actor.patience) for worker in rewards]
        serve_learner(recipe, run.root, bind, ready, stop, watchers)
        for future in futures.values():
            if future.done():
                future.result()
    return Result(_practised(run), str(run.bundle))


def _practised(run: RunFolder) -> dict[str, int]:
    with closing(EpisodeStore(run.store)) as store:
        return dict(Counter(o.actor for o in store.outcomes() if not (o.demonstration or o.discarded)))


def _require_placeable(recipe: Recipe, size: ClusterSize) -> None:
    if recipe.attended or not issubclass(load_class(recipe.robot.name), Simulated):
        raise InputError(
            "Ray places only simulated robots with scripted operators; a real one joins with `robot-rl actor`"
        )
    for name, least in {"actors": 1, "servers": 0, "rewards": 0, "gpus": 0}.items():
        if not least <= getattr(size, name) <= _MOST:
            raise InputError(f"--{name} must be from {least} to {_MOST}, not {getattr(size, name)}")


def _keys(recipe: Recipe, actors: list[str]) -> dict[str, dict[str, bytes]]:
    """The files of each one's folder. Actors that have no key yet get one, beside the server's."""
    if not recipe.link.keys:
        return {}
    own = Path(recipe.link.keys).resolve()
    if own.name != SERVER or not own.is_dir():
        raise InputError(f"link.keys must name the folder {SERVER} that `robot-rl keys` made, not {own}")
    folders = make_keys(own.parent, actors)
    return {name: {f.name: f.read_bytes() for f in path.glob("*.toml")} for name, path in folders.items()}


@contextmanager
def _joined(head: str) -> Iterator[None]:
    try:
        ray.init(head, logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise LinkError(f"cannot join the Ray cluster at {head}: {error}") from error
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        raise (cause if isinstance(cause, InputError) else LinkError(str(error))) from error
    finally:
        ray.shutdown()
