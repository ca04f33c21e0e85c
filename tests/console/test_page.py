"""Stop in a real browser, in each state of the page. Behind the page is only its desk."""

import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from robot_rl.console.server import serve_console
from robot_rl.console.state import ConsoleConfig, ConsoleState, Status
from robot_rl.core.types import Outcome
from tests.browser import chromium
from tests.waiting import until


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def console(browser):
    console = ConsoleState(10, ["dx"], "robot")
    console.status = Status("Practice", "running", 1, control="policy")
    console.outcomes = (Outcome("robot", 0, False, 5, 0, False, True),)
    with serve_console(console, ConsoleConfig()) as address, browser.new_page() as page:
        page.goto(address)
        expect(page.locator("#control")).to_have_text("Policy is driving", timeout=60_000)
        yield SimpleNamespace(console=console, page=page)


def orders(console, count):
    return until(lambda: len(console.commands) >= count and [order.verb for order in console.commands])


@pytest.mark.parametrize("clicked", ["#wording", "ol button"])
def test_the_keys_and_the_button_work_in_the_instruction_box_and_in_a_replay(clicked, console):
    console, page = console.console, console.page
    page.click(clicked)
    page.keyboard.down("Space")
    until(lambda: console.hand(time.monotonic()).engaged)
    page.keyboard.up("Space")
    page.keyboard.press("p")
    page.keyboard.press("Escape")
    page.click("#stop")
    assert orders(console, 3) == ["pause", "stop", "stop"]


def test_closing_a_replay_with_two_escapes_does_not_end_a_job_that_stands_still(console):
    console, page = console.console, console.page
    console.status = Status("Practice", "waiting")
    expect(page.locator("#control")).to_have_text("Ready to start", timeout=60_000)
    page.click("ol button")
    page.evaluate("""heardAt = performance.now();
        for (const _ of [1, 2]) dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}))""")
    expect(page.locator("#replay")).to_be_hidden()
    page.keyboard.press("p")
    assert orders(console, 1) == ["pause"]


def test_other_keyboard_layouts_give_the_orders_that_were_meant(console):
    azerty_forward, cyrillic_y, qwertz_y = ("z", "KeyW"), ("\u043d", "KeyY"), ("y", "KeyZ")
    for pressed in azerty_forward, cyrillic_y, qwertz_y:
        console.page.evaluate(
            "([key, code]) => dispatchEvent(new KeyboardEvent('keydown', {key, code}))", pressed
        )
    assert orders(console.console, 2) == ["success", "success"]


def test_stop_is_on_a_phones_screen_wherever_it_is_scrolled(console):
    console.page.set_viewport_size({"width": 390, "height": 500})
    console.page.evaluate("scrollTo(9999, 9999)")
    console.page.mouse.click(340, 30)
    assert orders(console.console, 1) == ["stop"]
