"""Servers that die, stall, or send errors and nonsense."""

import io
import logging
import socket
from contextlib import closing, contextmanager
from threading import Event

import msgpack
import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.config import ActorConfig
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor, PolicyStack
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.clock import LockstepClock, RealtimeClock
from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.motion import MotionModel
from robot_rl.core.plugins import construct
from robot_rl.core.types import Observation, Query
from robot_rl.data.bundle import Bundle
from robot_rl.inference.client import InferenceClient
from robot_rl.inference.worker import InferenceWorker
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.parts import NO_ENCODER, ResidualConfig
from robot_rl.policies.remote.arrays import MAX_REPLY_BYTES, read_array
from tests.fakes import SPEC, Slider, floats, images
from tests.policies.remote.servers import stand_in
from tests.transport.fakes import serving
from tests.waiting import until

BUNDLE = Bundle(replace(SPEC, rate_hz=100), {"encoder": NO_ENCODER})
both = pytest.mark.parametrize("maker", ["openpi", "groot"])


def onward(frame, state):
    return np.tile(floats(0.01, state[2]), (8, 1))


def query(grip=0.0):
    return Query(Observation(images(), floats(0, 0, 0), "go", 0.0), floats(0, 0, grip))


def client(server, bundle=BUNDLE, **options):
    return construct(server.client, bundle, options={"address": server.address, **options})


@contextmanager
def through_a_worker(server, clock, patience):
    worker = InferenceWorker(client(server, timeout=0.5))
    with (
        serving(lambda _, message: worker.respond([message])[0]) as address,
        closing(InferenceClient(address, clock, 0, patience)) as source,
    ):
        yield source


@contextmanager
def failing(server, failure):
    sound, free = server.policy, Event()

    def broken(seen):
        if failure == "error":
            raise MemoryError("CUDA is out of memory")
        free.wait(60)
        return sound(seen)

    server.policy = broken
    if failure == "dies":
        server.stop()
    try:
        yield
    finally:
        server.policy = sound
        free.set()
        if failure == "dies":
            server.start()


@both
@pytest.mark.parametrize(
    ("failure", "cause"),
    [("dies", "cannot be reached"), ("stalls", "did not answer within 0.5 s"), ("error", "out of memory")],
)
def test_the_robot_holds_while_its_server_fails_and_goes_on_when_it_is_back(maker, failure, cause, caplog):
    clock, held = RealtimeClock(), []
    robot, config = Slider(clock), ActorConfig(inference="rollforward", max_ticks=6000)
    robot.spec = BUNDLE.spec

    def script():
        """One step a tick."""
        while not any(dx for dx, _ in robot.commands):
            yield False
        with failing(server, failure):
            began = len(robot.commands)
            while cause not in caplog.text:
                yield False
            said = len(robot.commands)
            yield from [False] * 30
            held.extend([robot.commands[began:said], robot.commands[said:]])
        while not robot.commands[-1][0]:
            yield False
        yield True

    with stand_in(maker, onward, "eye") as server, through_a_worker(server, clock, 60) as source:
        base = BasePolicyClient(config, MotionModel(robot.spec), source, 1)
        stack = PolicyStack(base, load_controller(BUNDLE, ResidualConfig()))
        actor = Actor(config, SafetyConfig(max_observation_age=60), robot, clock, stack)
        outcome = actor.run(Episode(0, 0, stop=script().__next__))
        assert source.blocked_reason() == ""
    assert outcome.ticks < config.max_ticks
    assert sum(dx != 0 for dx, _ in held[0]) <= 16  # Its chunk, and one that was on its way.
    assert held[1] == [[0, 0]] * 30
    assert f"server at {server.address}" in caplog.text


@both
def test_a_late_answer_is_not_taken_for_the_next_requests(maker):
    with stand_in(maker, onward, "eye") as server:
        policy = client(server, timeout=0.5)
        with failing(server, "stalls"), pytest.raises(LinkError, match="did not answer"):
            policy.predict([query(0.25)])
        policy._options = replace(policy._options, timeout=60)
        assert policy.predict([query(0.75)])[0, 0, 1] == 0.75


def test_sending_to_a_frozen_openpi_server_times_out_too():
    with stand_in("openpi", onward, "eye") as server:
        policy = client(server, timeout=0.5)
        theirs = server._connections[0]
        policy._connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        policy._options = replace(policy._options, size=(2048, 2048))
        with theirs.protocol_mutex, pytest.raises(LinkError, match="did not answer"):  # It reads no more.
            policy.predict([query()])


def test_in_lockstep_the_same_question_is_asked_until_it_is_answered():
    def flaky(frame, state):
        if 1 < len(server.seen) < 4:
            raise RuntimeError("not yet")
        return onward(frame, state)

    with stand_in("openpi", flaky, "eye") as server, through_a_worker(server, LockstepClock(), 60) as source:
        source.request(0, 7, query(0.5))
        [(chunk, actions)] = source.arrivals(0)
    assert (chunk, actions[0, 1]) == (7, 0.5)


def test_a_chunk_that_is_given_up_while_the_robot_waits_is_reported_as_lost():
    with stand_in("groot", onward, "eye") as server, through_a_worker(server, RealtimeClock(), 60) as source:
        with failing(server, "error"):
            source.request(0, 1, query())
            assert until(lambda: list(source.arrivals(0))) == [(1, None)]
            source.request(1, 2, query())
            assert "out of memory" in source.blocked_reason()
        until(lambda: not source.blocked_reason())
        assert list(source.arrivals(2)) == [(2, None)]


def test_patience_runs_out_with_the_cause():
    with stand_in("groot", onward, "eye") as server, through_a_worker(server, LockstepClock(), 1) as source:
        source.request(0, 1, query())
        with failing(server, "error"), pytest.raises(LinkError, match=r"gave up after 1 s .* out of memory"):
            list(source.arrivals(0))
    assert len(server.seen) < 10


@both
def test_a_server_that_is_not_there_at_the_start_is_bad_input(maker):
    with stand_in(maker, onward, "eye") as server:
        pass
    with pytest.raises(InputError, match=f"server at {server.address} cannot be reached"):
        client(server, timeout=0.1)


def test_a_groot_server_that_comes_back_with_other_keys_is_not_used():
    with stand_in("groot", onward, "eye") as server:
        policy = client(server)
        with failing(server, "error"), pytest.raises(LinkError):
            policy.predict([query()])
        server.keys["video"] = ["eye", "wrist"]
        with pytest.raises(LinkError, match="another modality config"):
            policy.predict([query()])


@both
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (np.full((8, 2), np.nan), "not finite"),
        (np.full((8, 2), 1e300), "too large"),
        (np.zeros((8, 3)), r"shape \(8, 3\)"),
        (np.zeros((0, 2)), r"length \[0\]"),
        (np.zeros((4, 2)), "its first had 8"),
        (np.zeros((8, 2), complex), "only plain numbers"),
        (b"\xc1", "not MessagePack"),
        (msgpack.packb(7), "a reply without"),
        (MAX_REPLY_BYTES + 1, str(MAX_REPLY_BYTES)),
    ],
)
def test_a_bad_reply_is_named_and_the_next_is_used(maker, reply, cause):
    replies = [None, bytes(reply) if isinstance(reply, int) else reply, None]

    def scripted(frame, state):
        return onward(frame, state) if (next_one := replies.pop(0)) is None else next_one

    with stand_in(maker, scripted, "eye") as server:
        policy = client(server)
        with pytest.raises(LinkError, match=cause):
            policy.predict([query()])
        assert policy.predict([query()]).shape == (1, 8, 2)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_an_array_of_objects_is_refused_unread(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")])
    np.save(npy := io.BytesIO(), trap)
    for packed in (
        {"__ndarray_class__": True, "as_npy": npy.getvalue()},
        {b"nd": True, b"type": [["", "|O"]], b"kind": b"O", b"shape": [1], b"data": trap.dumps()},
        {b"__ndarray__": True, b"dtype": "|O", b"shape": [1], b"data": bytes(8)},
    ):
        with pytest.raises(LinkError, match="only plain numbers"):
            read_array(packed, "actions")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("maker", "variable", "sent"),
    [("openpi", "OPENPI_API_KEY", "Api-Key s3cret"), ("groot", "GR00T_API_TOKEN", "s3cret")],
)
def test_the_token_reaches_the_server_directly_and_no_message(maker, variable, sent, monkeypatch, caplog):
    def quoting(seen):
        raise PermissionError(f"{server.tokens[-1]} has expired")

    with stand_in(maker, onward, "eye") as proxy, stand_in(maker, onward, "eye") as server:
        monkeypatch.setenv(variable, "s3cret")
        monkeypatch.setenv("ws_proxy", f"http://127.0.0.1:{proxy.port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        caplog.set_level(logging.INFO, "websockets.server")
        caplog.set_level(logging.DEBUG)
        policy, server.policy = client(server), quoting
        with pytest.raises(LinkError, match=r"\*\*\* has expired") as raised:
            policy.predict([query()])
    assert set(server.tokens) == {sent}
    assert "s3cret" not in caplog.text + str(raised.value)
