"""The operator's web console, on a thread of its own.

A browser asks for each snapshot once it has drawn the last, so a slow one builds up no queue.
"""

import asyncio
import base64
import hashlib
import logging
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any

import msgspec
from aiohttp import WSMsgType, web

from robot_rl.console.access import guard, is_loopback
from robot_rl.console.labels import OFFERED, least_sure
from robot_rl.console.result import Result, coming_result
from robot_rl.console.state import Command, ConsoleConfig, ConsoleState, Status, TeleopMessage
from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome
from robot_rl.data.frame_reader import FrameReader
from robot_rl.data.frames import encode_frames
from robot_rl.data.store import EpisodeStore
from robot_rl.reporting.figures import figures

_log = logging.getLogger(__name__)
_PAGE = Path(__file__).parent / "page"
_BLIND = 1.0
"""Seconds. A hand that steers by an older picture than this, or was that long on its way, counts as lost."""
_LISTED = 200
_FAREWELL = 5.0
"""Seconds that the last snapshot may take to reach the browsers."""


class _Look(msgspec.Struct, tag="look"):
    pass


_decode = msgspec.json.Decoder(TeleopMessage | Command | _Look).decode


@contextmanager
def serve_console(console: ConsoleState, config: ConsoleConfig) -> Iterator[str]:
    """Yields the address to open, token included. The page is left showing how the job ended."""
    with coming_result() as result:
        address = result.console.enter_context(_serving(console, config, result))
        try:
            yield address
        finally:
            console.ended = True


@contextmanager
def _serving(console: ConsoleState, config: ConsoleConfig, result: Result) -> Iterator[str]:
    token, local, pages = secrets.token_urlsafe(24), is_loopback(config.host), _Pages(console)
    app = web.Application(middlewares=[guard(token, local)])
    app.add_routes(
        [web.get("/", pages.index), web.get("/live", pages.live), web.get("/replay", pages.replay)]
    )
    runner, loop = web.AppRunner(app, access_log=None, shutdown_timeout=0.2), asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, name="console", daemon=True)
    thread.start()

    def wait(work: Any) -> None:
        asyncio.run_coroutine_threadsafe(work, loop).result()

    try:
        wait(runner.setup())
        try:
            wait(web.TCPSite(runner, config.host, config.port).start())
        except OSError as error:
            raise InputError(f"the console cannot listen on {config.host}:{config.port}: {error}") from error
        if not local:
            _log.warning("the console is not encrypted: whoever can read this network can drive the robot")
        host = f"[{config.host}]" if ":" in config.host else config.host
        yield f"http://{host}:{runner.addresses[0][1]}/?token={token}"
    finally:
        wait(pages.part(result))
        wait(runner.cleanup())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class _Pages:
    def __init__(self, console: ConsoleState) -> None:
        self._console = console
        self._reader: FrameReader | None = None
        self._sockets: set[web.WebSocketResponse] = set()
        self._result: dict[str, Any] | None = None
        style = (_PAGE / "console.css").read_text("utf-8")
        script = "\n".join(path.read_text("utf-8") for path in sorted(_PAGE.glob("*.js")))
        page = (_PAGE / "index.html").read_text("utf-8")
        self._page = page.replace("/* style */", style).replace("/* script */", script)
        # A report that is opened from the page is under the page's policy, with its styles and videos.
        policy = (
            f"default-src 'none'; style-src 'unsafe-inline'; script-src {_hash(script)}; img-src data:; "
            "media-src data:; connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
        )
        self._headers = {
            "Content-Security-Policy": policy,
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }

    async def index(self, request: web.Request) -> web.Response:
        return web.Response(text=self._page, content_type="text/html", headers=self._headers)

    async def live(self, request: web.Request) -> web.WebSocketResponse:
        socket, client = web.WebSocketResponse(max_msg_size=2**13, compress=False), object()
        await socket.prepare(request)
        self._sockets.add(socket)
        showing: asyncio.Task[None] | None = None
        async for frame in socket:
            try:
                message = _decode(frame.data if frame.type == WSMsgType.TEXT else "")
            except msgspec.DecodeError as error:
                await socket.close(code=1008, message=str(error).encode("ascii", "replace")[:120])
                break
            now = time.monotonic()
            if isinstance(message, Command):
                self._console.submit(message)
            elif isinstance(message, TeleopMessage):
                blind = message.engaged and now - message.seen > _BLIND
                self._console.hear(client, TeleopMessage(engaged=False, lost=True) if blind else message, now)
            elif showing is None or showing.done():  # Apart, so that a picture never holds up a key.
                showing = asyncio.create_task(self._show(socket))
        self._sockets.discard(socket)
        if showing:
            showing.cancel()
        return socket

    async def part(self, result: Result) -> None:
        """The server is about to close, so each open page is sent all that it will need."""
        if not self._sockets:
            return
        self._result = {"text": result.text, "failed": result.failed, "report": None}
        with suppress(OSError):
            self._result["report"] = result.report and result.report.read_text("utf-8")

        async def leave(socket: web.WebSocketResponse) -> None:
            await self._show(socket)
            while socket in self._sockets:  # The page closes it. Closing it here could lose the snapshot.
                await asyncio.sleep(0.01)

        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*map(leave, list(self._sockets))), _FAREWELL)

    async def replay(self, request: web.Request) -> web.Response:
        try:
            episode, index = (int(request.query[key]) for key in ("episode", "tick"))
            actor = request.query.get("actor", self._console.actor)
            shown = await asyncio.to_thread(self._past, actor, episode, index)
        except (KeyError, ValueError, OverflowError) as error:
            raise web.HTTPNotFound(text=f"This tick cannot be shown: {error}") from error
        return web.Response(body=msgspec.json.encode(shown), content_type="application/json")

    async def _show(self, socket: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            await socket.send_str(await asyncio.to_thread(self._snapshot))

    def _snapshot(self) -> str:
        console, outcomes = self._console, self._console.outcomes
        unsure = least_sure(outcomes, console.done_threshold)
        snapshot: Mapping[str, Any] = {
            "stamp": time.monotonic(),
            "status": _blinded(console.status) if console.blind else console.status,
            "frames": encode_frames(console.images),
            "picture": encode_frames(console.picture),
            "outcomes": [_listed(outcome) for outcome in outcomes[-_LISTED:]],
            "unsure": [_listed(outcome) for outcome in unsure[:OFFERED]],
            "unreviewed": len(unsure),
            "figures": figures(outcomes),
            "goal": console.goal,
            "setup": console.setup,
            "axes": console.axes,
            "rate_hz": console.rate_hz,
            "stopped": console.stopped,
            "ended": console.ended,
            "result": self._result,
        }
        return msgspec.json.encode(snapshot).decode()

    def _past(self, actor: str, episode: int, index: int) -> dict[str, Any]:
        if self._console.store is None:
            raise InputError("the episodes are stored on the learner's machine")
        with closing(EpisodeStore(self._console.store)) as store:
            tick = store.tick(actor, episode, index)
        self._reader = self._reader or FrameReader(self._console.store)
        return {"frames": self._reader.jpegs(tick), "control": tick.control, "instruction": tick.instruction}


def _blinded(status: Status) -> dict[str, Any]:
    """Without what would name a policy: its timing, and the address of its inference worker."""
    held = re.sub(r"\S+://\S+", "its address", status.held)
    hidden = {"inference": "", "delay_ticks": None, "late_ticks": None, "held": held}
    return msgspec.structs.asdict(status) | hidden


def _listed(outcome: Outcome) -> Outcome:
    return msgspec.structs.replace(outcome, final_state=[])


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
