"""Who may use the console: a request needs the token, and must not come from another site's page."""

import ipaddress
import secrets
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def guard(token: str, local: bool) -> Middleware:
    """Any port passes, since a tunnel may change it. A `local` console refuses a name that is not loopback,
    as a page that has rebound its own name to this machine would give."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        own = {f"{scheme}://{request.host}" for scheme in ("http", "https")}
        if request.headers.get("Origin", f"http://{request.host}") not in own:
            raise web.HTTPForbidden(text="This request comes from another site's page.")
        if local and not is_loopback(request.host.rpartition(":")[0].strip("[]") or request.host):
            raise web.HTTPForbidden(text="Open the console as 127.0.0.1 or localhost.")
        if not secrets.compare_digest(
            request.query.get("token", "").encode(errors="replace"), token.encode()
        ):
            raise web.HTTPForbidden(text="Open the address that robot-rl printed, token included.")
        return await handler(request)

    return check
