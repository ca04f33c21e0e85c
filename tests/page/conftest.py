import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from queue import Queue
from threading import Event
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from robot_rl.cli.main import main
from robot_rl.console import server
from robot_rl.console.state import Command, ConsoleConfig, ConsoleState, Status
from robot_rl.core.types import Outcome
from robot_rl.jobs import eval as evaluation
from robot_rl.jobs import train
from robot_rl.runtime import robot
from robot_rl.runtime.learner import serve_learner
from tests.browser import chromium
from tests.fakes import slider_bundle
from tests.page.fakes import Lamp

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def tab(browser):
    return browser.new_context().new_page()


@pytest.fixture
def page(tab):
    """An error in its script, or anything that its security policy refuses, fails the test."""
    errors = []

    def logged(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def raised(error):
        errors.append(error)

    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.on("pageerror", raised)
    tab.on("console", logged)
    yield tab
    tab.goto("about:blank")
    tab.remove_listener("pageerror", raised)
    tab.remove_listener("console", logged)
    assert not errors


@pytest.fixture
def console(page):
    """Behind this page there is no job, only its state."""
    console = ConsoleState(10, ["dx"], "robot")
    console.status = Status("Practice", "running", 1, control="policy")
    console.outcomes = (Outcome("robot", 0, False, 5, 0, False, True),)
    with server.serve_console(console, ConsoleConfig()) as address:
        page.goto(address)
        expect(page.locator("#control")).to_have_text("Policy is driving")
        yield console


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.setattr(Lamp, "lit", False)
    slider_bundle().save(tmp_path / "start")
    (tmp_path / "lamp.toml").write_text("""
        bundle = "start"
        robot.class = "tests.page.fakes:Lamp"
        reward.class = "tests.learner.fakes:Brightness"
        encoder.fit = false
        done = { frames = 1, record = 0 }
        actor.max_ticks = 3000
        safety.max_observation_age = 60
        practice = { demonstrations = 1, test_every = 0 }
        learner = { warm_up_updates = 1, updates_per_tick = 0, batch_size = 8, critics = 2, hidden = 8 }
    """)
    return tmp_path / "lamp.toml"


@contextmanager
def learner_thread(recipe, out):
    ready, stop = Queue(), Event()
    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(serve_learner, recipe, out, "tcp://127.0.0.1:0", ready.put, stop)
        served.add_done_callback(lambda _: ready.put(None))
        try:
            yield ready.get(timeout=120) or served.result()
        finally:
            stop.set()


@pytest.fixture
def command(page, monkeypatch, caplog):
    """Starts `robot-rl ...` on a thread and opens its console. Its learner and policy need no process."""
    monkeypatch.setattr(train, "learner_process", learner_thread)
    for module in robot, evaluation:
        monkeypatch.setattr(module, "serving", lambda r: nullcontext(r.load_policy(r.load_bundle())))
    opened, consoles, serving = Queue(), [], server._serving

    @contextmanager
    def watched(console, *rest):
        with serving(console, *rest) as address:
            consoles.append(console)
            opened.put(address)
            yield address

    monkeypatch.setattr(server, "_serving", watched)
    caplog.set_level(logging.INFO, "robot_rl")

    def command(*arguments):
        status = pool.submit(main, [str(argument) for argument in arguments])
        status.add_done_callback(lambda _: opened.put(None))
        address = opened.get(timeout=120)
        assert address, f"it ended with {status.result()} and served no console"
        page.goto(address)
        return SimpleNamespace(console=consoles[-1], end=lambda: opened.get(timeout=120) or status.result())

    with ThreadPoolExecutor(1) as pool:
        yield command
        for console in consoles:
            console.submit(Command("stop"))
