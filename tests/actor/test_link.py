"""The actor's link to the learner, over real sockets, against a learner that only keeps a list."""

from contextlib import closing
from threading import Event

import numpy as np
import pytest
import safetensors.numpy

from robot_rl.actor.link import LearnerLink
from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle
from robot_rl.data.spool import read_spool
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.fast_path.controller import NumpyResidual
from robot_rl.policies.layers import weights_of
from robot_rl.policies.loading import fitted_part, load_residual, residual_part
from robot_rl.policies.parts import FITTED, FittedConfig, ResidualConfig
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.transport.config import LinkConfig
from robot_rl.transport.messages import (
    PROTOCOL,
    Ack,
    EncoderWeights,
    Join,
    Ping,
    Pong,
    Stalled,
    Weights,
    Welcome,
)
from tests.fakes import INPUTS, SPEC, floats, make_tick
from tests.transport.fakes import serving
from tests.waiting import until


def weights(version, *bias):
    arrays = weights_of(ResidualPolicy(ResidualConfig(), INPUTS, 2))
    return Weights(version, safetensors.numpy.save(arrays | {"net.6.bias": floats(*bias, 0, 0, 0)}))


def push(policy):
    return pytest.approx(2 * np.arctanh(policy(np.zeros(INPUTS, np.float32))[0] / 2), abs=1e-6)


class Listener:
    def __init__(self):
        self.ticks, self.turns, self.reply, self.awake = [], 0, Ack(0, False, None), Event()
        self.awake.set()

    def __call__(self, _, message):
        self.awake.wait()
        if isinstance(message, Ping):
            return Pong(SPEC, "e", "abc")
        if isinstance(message, Join):
            self.turns += message.connection_id is None
            return Welcome(0, 0, [], weights(1, 0.25), "abc", self.turns - 1)
        if isinstance(self.reply, Ack):
            self.ticks.append(message.tick.index)
        return self.reply


@pytest.fixture
def learner():
    return Listener()


@pytest.fixture
def policy():
    return NumpyResidual(ResidualConfig(), INPUTS, 2)


@pytest.fixture
def join(policy, tmp_path):
    def join(address, lockstep=False, staleness=600.0):
        config = LinkConfig(spool=str(tmp_path), max_staleness=staleness)
        return LearnerLink(address, Join(PROTOCOL, "robot", SPEC, "e", lockstep), policy, 600, config)

    return join


def delivered(link):
    link.catch_up()
    return not link.health()[0]


@pytest.mark.parametrize("bad", [weights(3, np.nan), weights(3, 1, 1), Weights(3, b"torn")])
def test_weights_are_swapped_only_when_the_loop_asks_and_bad_ones_never(learner, join, policy, bad, caplog):
    with serving(learner) as address, closing(join(address, lockstep=True)) as link:
        learner.reply = Ack(0, True, weights(2, 0.5))
        link.send(make_tick(), {})
        until(lambda: learner.ticks)
        assert (policy.version, push(policy)) == (1, 0.25)
        assert link.done(0)
        assert not link.done(1), "a late done must not end the next episode"
        learner.reply = Ack(0, False, bad)
        link.send(make_tick(1), {})
        link.done(0)
    assert (policy.version, push(policy)) == (2, 0.5)
    assert "version 2 stays" in caplog.text


def test_a_new_encoder_and_its_residual_wait_for_the_end_of_the_episode(learner, join, policy):
    part = fitted_part(FittedEncoder(SPEC, FittedConfig(pixels=16)))
    residual = load_residual(Bundle(SPEC, {FITTED: part}), ResidualConfig())
    encoder = EncoderWeights(part.config, residual_part(residual).config, part.content)
    with serving(learner) as address, closing(join(address, lockstep=True)) as link:
        for index, sent in enumerate([encoder, None]):
            learner.reply = Ack(0, False, Weights(7 + index, residual_part(residual).content, sent))
            link.send(make_tick(index), {})
            link.done(0)
        assert link.version == policy.version == 1
        controller = link.new_controller()
        assert (controller.encoder_version, controller.policy.version) == (part.version, 8)
        assert link.new_controller() is None


def test_a_busy_learner_blocks_nothing_and_loses_nothing(learner, join):
    with serving(learner) as address, closing(join(address)) as link:
        learner.awake.clear()
        for index in range(3000):
            link.send(make_tick(index), {})
            assert not link.done(0)
        learner.awake.set()
        until(lambda: delivered(link))
    assert learner.ticks == list(range(3000))


def test_a_restarted_learner_gets_what_was_not_acknowledged_in_the_same_turn(learner, join):
    with serving(learner) as address:
        link = join(address)
        link.send(make_tick(0), {})
        until(lambda: delivered(link))
    with closing(link):
        for index in (1, 2):
            link.send(make_tick(index), {})
        with serving(learner, address):
            until(lambda: delivered(link))
    assert (learner.ticks, learner.turns) == ([0, 1, 2], 1)


def test_the_next_actor_delivers_the_spool_of_the_last(learner, join, tmp_path):
    with serving(learner) as address:
        link = join(address)
    for index in range(3):
        link.send(make_tick(index), {})
    link.close()
    [spool] = tmp_path.iterdir()
    assert len(list(read_spool(spool))) == 3
    with serving(learner) as address:
        join(address).close()
    assert (learner.ticks, list(tmp_path.iterdir())) == ([0, 1, 2], [])


def test_a_learner_that_cannot_store_pauses_the_robot_with_its_reason(learner, join):
    with serving(learner) as address, closing(join(address)) as link:
        learner.reply = Stalled("has no room")
        link.send(make_tick(), {})
        until(lambda: "has no room" in link.blocked_reason())
        learner.reply = Ack(0, False, None)
        until(lambda: not link.blocked_reason() and delivered(link))
    assert learner.ticks == [0]


def test_practice_stops_once_the_weights_are_too_stale(learner, join):
    with serving(learner) as address:
        link = join(address, staleness=0.05)
    with closing(link):
        assert not link.overdue()
        link.send(make_tick(), {})
        until(link.overdue)
        assert "waiting for the learner" in link.blocked_reason()


def test_an_actor_with_another_encoder_does_not_join(learner, policy):
    with serving(learner) as address, pytest.raises(InputError, match="encoder is other"):
        LearnerLink(address, Join(PROTOCOL, "robot", SPEC, "other", True), policy, 600, LinkConfig())
    assert not learner.turns
