"""What benchmarks.fuzz feeds: each decoder with whatever acts on its result, and sound input for it."""

import random
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from robot_rl.core.types import Observation, Outcome, Query
from robot_rl.data.arrays import read_arrays
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import decode_frames
from robot_rl.data.spool import Spool, read_spool
from robot_rl.data.store import EpisodeStore
from robot_rl.inference.wire import pack
from robot_rl.inference.worker import InferenceWorker
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.loading import load_vla
from robot_rl.recipes.loader import dump_recipe, load_recipe
from robot_rl.recipes.schema import DoneConfig
from robot_rl.runtime.learner import open_learner
from robot_rl.transport import messages as wire
from robot_rl.transport.keys import Allowed, make_keys, read_key
from tests.fakes import SPEC, floats, images, make_tick, slider_bundle
from tests.learner.fakes import join, play


@dataclass(frozen=True)
class Target:
    name: str
    weight: int
    codec: str
    sample: Callable[[random.Random], bytes]
    read: Callable[[bytes], object]


def _file(name: str, weight: int, codec: str, path: Path, read: Callable[[], object]) -> Target:
    sound = path.read_bytes()

    def write_and_read(content: bytes) -> None:
        path.write_bytes(content)
        try:
            read()
        finally:
            path.write_bytes(sound)

    return Target(name, weight, codec, lambda _: sound, write_and_read)


def _files(folder: Path) -> list[Target]:
    recipe = load_recipe("debug")
    (folder / "recipe.toml").write_bytes(dump_recipe(recipe))
    keys = make_keys(folder / "keys", ["robot"])["server"]
    with closing(Spool(folder / "a.spool")) as spool:
        spool.append(wire.encode(wire.TickReport(make_tick())))
    with closing(EpisodeStore(folder / "store.sqlite")) as store:
        store.add_tick(make_tick(0), make_tick(1))
        store.add_outcome(Outcome("robot", 0, False, 1, 0, False, None))

    def bundle() -> object:
        loaded = Bundle.load(folder / "start")
        return load_vla(loaded), load_controller(loaded, recipe.residual)

    def stored() -> object:
        with closing(EpisodeStore(folder / "store.sqlite")) as store:
            return list(store.ticks()), store.outcomes(), store.lengths()

    return [
        _file("recipe", 6, "toml", folder / "recipe.toml", lambda: load_recipe(folder / "recipe.toml")),
        _file("bundle", 8, "json", folder / "start/bundle.json", bundle),
        _file("key", 3, "toml", keys / "key.toml", lambda: read_key(keys)),
        _file("allowed", 3, "toml", keys / "allowed.toml", lambda: Allowed(keys)),
        _file("spool", 5, "", spool.path, lambda: [*map(wire.decode, read_spool(spool.path))]),
        _file("store", 5, "", folder / "store.sqlite", stored),
    ]


def targets(folder: Path) -> Generator[list[Target]]:
    """Yields once, while the learner is open."""
    (bundle := slider_bundle()).save(folder / "start")
    light = {"practice.demonstrations": 1, "practice.refit_every": 1000, "learner.capacity": 200}
    recipe = load_recipe(
        "debug", light | {"bundle": folder / "start", "reward.class": "tests.learner.fakes:Brightness"}
    )
    recipe = replace(recipe, done=DoneConfig())
    worker, policy = InferenceWorker(load_vla(bundle)), load_controller(bundle, recipe.residual).policy
    query = pack(1, Query(Observation(images(), floats(0, 0, 0), "go", 0.0), floats(0, 0, 0)))
    episodes, handshake = count(1), wire.Join(1, "other", SPEC, bundle.parts["encoder"].version, False)
    with open_learner(recipe, folder / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250, 250], True)
        welcome = join(learner, recipe, lockstep=False)
        outcome = Outcome("robot", 0, False, 0, 0, False, None)

        def report(rng: random.Random) -> bytes:
            nonlocal outcome
            kind = rng.choice([wire.TickReport] * 3 + [wire.OutcomeReport, wire.Amendment, None])
            if kind is wire.TickReport:
                outcome = Outcome("robot", next(episodes), False, 0, 0, False, None)
                return wire.encode(kind(make_tick(episode=outcome.episode)))
            return wire.encode(kind(outcome) if kind else rng.choice([handshake, wire.Ping(1)]))

        def learn(frame: bytes) -> None:
            message = wire.decode(frame)
            wire.encode(learner.respond(b"b" if isinstance(message, wire.Join) else b"a", message))
            if isinstance(message, wire.OutcomeReport):
                learner.work()

        small = wire.Weights(1, b"")
        replies = wire.Ack(0, False, small), wire.ChunkReply(1, [[0, 0]], 1), wire.Pong(SPEC, "e")
        asked = query, query, wire.Describe(1)
        yield [
            Target("learner", 35, "msgpack", report, learn),
            Target(
                "inference",
                15,
                "msgpack",
                lambda rng: wire.encode(rng.choice(asked)),
                lambda frame: wire.encode(worker.respond([wire.decode(frame)])),
            ),
            Target("replies", 10, "msgpack", lambda rng: wire.encode(rng.choice(replies)), wire.decode),
            Target(
                "weights",
                5,
                "",
                lambda _: welcome.weights.safetensors,
                lambda it: policy.load(read_arrays(it), 1),
            ),
            Target(
                "jpeg",
                5,
                "",
                lambda _: make_tick().frames["eye"],
                lambda it: decode_frames(SPEC, {"eye": it}),
            ),
            *_files(folder),
        ]
