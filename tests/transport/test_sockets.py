import os
import pickle  # noqa: TID251
import subprocess
import sys
from contextlib import closing

import pytest
import zmq

from robot_rl.core.errors import InputError, LinkError
from robot_rl.transport.addresses import require_address
from robot_rl.transport.messages import Ack, Describe, Refusal, decode, encode
from robot_rl.transport.sockets import Client, Server


@pytest.fixture
def server():
    with closing(Server("tcp://127.0.0.1:0")) as server:
        yield server


def test_bad_frames_are_refused_and_counted_and_the_server_goes_on(server):
    bad = [
        b"",
        b"\xff\x00",
        pickle.dumps({"type": "Describe"}),
        encode({"type": "Describe", "protocol": "1"}),
    ]
    with zmq.Context.instance().socket(zmq.DEALER) as raw:
        raw.connect(server.address)
        for frame in [*bad, encode(Describe(1))]:
            raw.send(frame)
            assert server.answer(lambda *_: Ack(0, False, None), 10)
        assert [type(decode(raw.recv())) for _ in range(5)] == [Refusal] * 4 + [Ack]
    assert server.refused == 4


def test_a_refusal_reaches_the_client_with_its_reason(server):
    def refuse(*_):
        raise InputError("no such joint")

    with closing(Client(server.address, "learner", 10)) as client:
        client.send(Describe(1))
        server.answer(refuse, 10)
        with pytest.raises(InputError, match=r"the learner at .* refused: no such joint"):
            client.wait(Ack)


def test_silence_names_the_peer(server):
    with (
        closing(Client(server.address, "learner", 0.01)) as client,
        pytest.raises(LinkError, match="learner"),
    ):
        client.wait(Ack)


def test_a_port_in_use_is_named(server):
    with pytest.raises(InputError, match="cannot listen"):
        Server(server.address)


@pytest.mark.parametrize(
    "address",
    ["tcp://0.0.0.0:5555", "tcp://*:5555", "127.0.0.1:5555", "tcp://127.0.0.1", "udp://127.0.0.1:1", ""],
)
def test_without_keys_only_loopback_passes(address):
    with pytest.raises(InputError):
        require_address(address, "")


def test_the_threads_that_send_for_a_client_do_not_preempt_its_caller():
    program = """
import os, time
from robot_rl.transport.sockets import Client
before = set(os.listdir("/proc/self/task"))
client = Client("ipc:///nonexistent/socket", "learner", 1)
time.sleep(0.2)  # For the thread that started them to end.
threads = set(os.listdir("/proc/self/task")) - before
print(os.sched_getscheduler(0), *{os.sched_getscheduler(int(each)) for each in threads})
client.close()
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert said.split() == [str(os.sched_getscheduler(0)), str(os.SCHED_BATCH)]
