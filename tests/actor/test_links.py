"""The actor's two links, over real sockets, against servers that this test answers by hand."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy

from robot_rl.actor.link import LearnerLink
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.types import Observation, Query
from robot_rl.inference.client import InferenceClient
from robot_rl.inference.worker import InferenceWorker
from robot_rl.policies.layers import weights_of
from robot_rl.policies.loading import load_vla
from robot_rl.policies.residual import ResidualConfig, ResidualPolicy
from robot_rl.transport.messages import PROTOCOL, Ack, Join, Weights, Welcome
from robot_rl.transport.sockets import Server
from tests.fakes import FEATURES, SPEC, floats, make_tick, slider_bundle


@pytest.fixture
def server():
    with closing(Server("tcp://127.0.0.1:0")) as server:
        yield server


def connect(server, respond, make):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.answer, respond, 10)
        return closing(make())


def alone(worker):
    return lambda _, message: worker.respond([message])[0]


def noisy_observation():
    pixels = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    return Observation({"eye": pixels}, floats(0.1, 0.2, 0.3), "go", 0.0)


def test_a_served_chunk_equals_a_local_one_and_comes_exactly_on_its_tick(server):
    vla, observation = load_vla(slider_bundle()), noisy_observation()
    respond = alone(InferenceWorker(vla))
    with connect(server, respond, lambda: InferenceClient(server.address, LockstepClock(), 3, 10)) as client:
        client.request(10, 7, Query(observation, floats(1, 1, 1)))
        server.answer(respond, 10)
        assert not list(client.arrivals(12))
        [(chunk, actions)] = client.arrivals(13)
    assert chunk == 7
    assert np.array_equal(actions, vla.predict([Query(observation, floats(1, 1, 1))])[0])


def test_in_real_time_a_silent_worker_blocks_nothing_and_is_then_reported(server):
    clock = LockstepClock()
    clock.lockstep = False
    respond = alone(InferenceWorker(load_vla(slider_bundle())))
    with connect(server, respond, lambda: InferenceClient(server.address, clock, 0, 600)) as client:
        client.request(0, 1, Query(noisy_observation(), floats(0, 0, 0)))
        assert not list(client.arrivals(5))
        clock.sleep_until(601)
        with pytest.raises(LinkError, match=r"inference worker .* did not answer"):
            list(client.arrivals(6))


def weights(version, bias):
    arrays = weights_of(ResidualPolicy(SPEC, FEATURES, ResidualConfig()))
    return Weights(version, safetensors.numpy.save(arrays | {"net.6.bias": floats(bias, bias, 0, 0)}))


def join(server, policy, lockstep):
    message = Join(PROTOCOL, "robot", SPEC, "e", lockstep)
    welcome = Welcome(0, 0, [], weights(1, 0.25))
    return connect(server, lambda *_: welcome, lambda: LearnerLink(server.address, message, policy, 600))


def test_weights_are_swapped_only_when_the_loop_asks_and_bad_ones_never():
    policy = ResidualPolicy(SPEC, FEATURES, ResidualConfig())
    with closing(Server("tcp://127.0.0.1:0")) as server, join(server, policy, lockstep=True) as link:
        link.send(make_tick())
        server.answer(lambda *_: Ack(0, True, weights(2, 0.5)), 10)
        assert (policy.version, policy.net[-1].bias[0]) == (1, 0.25)
        assert link.done(0)
        assert not link.done(1), "a late done must not end the next episode"
        link.send(make_tick(1))
        server.answer(lambda *_: Ack(0, False, weights(3, np.nan)), 10)
        with pytest.raises(InputError, match="not finite"):
            link.done(0)
    assert (policy.version, policy.net[-1].bias[0]) == (2, 0.5)


def test_in_real_time_a_busy_learner_blocks_nothing_and_loses_nothing(server):
    received = []
    with join(server, ResidualPolicy(SPEC, FEATURES, ResidualConfig()), lockstep=False) as link:
        for index in range(3000):
            link.send(make_tick(index))
            assert not link.done(0)
        for _ in range(3000):
            server.answer(lambda _, report: received.append(report.tick.index) or Ack(0, False, None), 10)
    assert received == list(range(3000))
