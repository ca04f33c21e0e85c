import asyncio
import time

import aiohttp
import httpx
import pytest

from robot_rl.console.server import serve_console
from robot_rl.console.state import ConsoleConfig, ConsoleState
from robot_rl.core.errors import InputError
from tests.fakes import images
from tests.waiting import until


@pytest.fixture
def console():
    return ConsoleState(10, ["dx"], "robot")


@pytest.fixture
def address(console):
    with serve_console(console, ConsoleConfig()) as address:
        yield address


def status(address, **headers):
    return httpx.get(address, headers=headers, trust_env=False).status_code


def talk(address, conversation, **options):
    async def connect():
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(address.replace("/?", "/live?"), **options) as socket,
        ):
            return await conversation(socket)

    return asyncio.run(connect())


@pytest.mark.parametrize("path", ["", "live", "replay"])
def test_no_token_a_wrong_one_a_foreign_origin_and_a_rebound_name_are_refused(address, path):
    root, token = address.split("?")
    assert [status(f"{root}{path}{query}") for query in ("", "?token=", "?token=é", f"?{token}x")] == [
        403
    ] * 4
    for headers in ({"Origin": "http://site.example"}, {"Origin": "null"}, {"Host": "site.example:80"}):
        assert status(f"{root}{path}?{token}", **headers) == 403


def test_a_tunnel_may_change_the_port_but_another_page_on_this_machine_is_foreign(address):
    assert status(address, Host="localhost:9", Origin="http://localhost:9") == 200
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        talk(address, None, origin="http://127.0.0.1:9")


def test_a_browser_that_does_not_ask_is_sent_nothing_and_then_gets_the_newest(address, console):
    async def conversation(socket):
        for brightness in range(200):
            console.images = images(brightness)
        with pytest.raises(TimeoutError):
            await socket.receive(0.2)
        console.stopped = True
        await socket.send_json({"type": "look"})
        return await socket.receive_json(timeout=30)

    snapshot = talk(address, conversation)
    assert (snapshot["stopped"], list(snapshot["frames"])) == (True, ["eye"])


def test_a_hand_that_steers_by_an_old_picture_is_lost(address, console):
    async def conversation(socket):
        await socket.send_json({"type": "hand", "engaged": True, "seen": time.monotonic() + 60})
        await socket.send_json({"type": "hand", "engaged": True, "seen": time.monotonic() - 2})

    talk(address, conversation)
    assert until(lambda: console.hand(0).lost)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"type": "hand", "engaged": true, "axes": [2]}',
        '{"type": "order", "verb": "dance"}',
        '{"type": "order", "verb": "instruction", "text": "%s"}' % ("x" * 501),
    ],
    ids=["not JSON", "axis", "verb", "long instruction"],
)
def test_a_bad_message_closes_its_socket_and_does_nothing(address, console, text):
    async def conversation(socket):
        await socket.send_str(text)
        return await socket.receive(30)

    assert talk(address, conversation).data == 1008
    assert not console.commands
    assert not console.hand(0).engaged


def test_a_port_in_use_is_named(address, console):
    port = httpx.URL(address).port
    with pytest.raises(InputError, match=f"cannot listen on 127.0.0.1:{port}"):
        serve_console(console, ConsoleConfig(port=port)).__enter__()
