"""Debian's Chromium, headless, and a console client without one."""

import asyncio
import os
import re
import shutil
from contextlib import contextmanager

import aiohttp
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "the console's tests need chromium on PATH; `make test` installs it"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, chromium_sandbox=os.geteuid() != 0, args=["--disable-gpu", "--disable-quic"]
        )
        try:
            yield browser
        finally:
            browser.close()


def console_address(process):
    for line in process.stderr:
        if found := re.match(r"Console: (\S+)", line):
            return found[1]
    raise AssertionError("it ended without printing the console's address")


def send_orders(address, *orders):
    async def send():
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(address.replace("/?", "/live?")) as socket,
        ):
            for order in orders:
                await socket.send_json({"type": "order"} | order)

    asyncio.run(send())
