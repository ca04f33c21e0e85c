"""Stop in a real browser, in each state of the page. Behind the page is only its desk."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from robot_rl.console.desk import ConsoleConfig, Desk, Status
from robot_rl.console.server import serve_console
from robot_rl.core.types import Outcome
from tests.browser import chromium
from tests.waiting import until


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def console(browser):
    desk = Desk(10, ["dx"], "robot")
    desk.status = Status("Practice", "running", 1, control="policy")
    desk.outcomes = (Outcome("robot", 0, False, 5, 0, False, True),)
    with serve_console(desk, ConsoleConfig()) as address, browser.new_page() as page:
        page.goto(address)
        expect(page.locator("#control")).to_have_text("Policy is driving", timeout=60_000)
        yield SimpleNamespace(desk=desk, page=page)


def orders(desk, count):
    return until(lambda: len(desk.orders) >= count and [order.verb for order in desk.orders])


@pytest.mark.parametrize("clicked", ["#wording", "ol button"])
def test_the_keys_and_the_button_work_in_the_instruction_box_and_in_a_replay(clicked, console):
    desk, page = console.desk, console.page
    page.click(clicked)
    page.keyboard.down("Space")
    until(lambda: desk._heard and desk._heard.hand.engaged)
    page.keyboard.up("Space")
    page.keyboard.press("p")
    page.keyboard.press("Escape")
    page.click("#stop")
    assert orders(desk, 3) == ["pause", "stop", "stop"]


def test_closing_a_replay_with_two_escapes_does_not_end_a_job_that_stands_still(console):
    desk, page = console.desk, console.page
    desk.status = Status("Practice", "waiting")
    expect(page.locator("#control")).to_have_text("Ready to start", timeout=60_000)
    page.click("ol button")
    page.evaluate("""heardAt = performance.now();
        for (const _ of [1, 2]) dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}))""")
    expect(page.locator("#replay")).to_be_hidden()
    page.keyboard.press("p")
    assert orders(desk, 1) == ["pause"]


def test_other_keyboard_layouts_give_the_orders_that_were_meant(console):
    azerty_forward, cyrillic_y, qwertz_y = ("z", "KeyW"), ("\u043d", "KeyY"), ("y", "KeyZ")
    for pressed in azerty_forward, cyrillic_y, qwertz_y:
        console.page.evaluate(
            "([key, code]) => dispatchEvent(new KeyboardEvent('keydown', {key, code}))", pressed
        )
    assert orders(console.desk, 2) == ["success", "success"]


def test_stop_is_on_a_phones_screen_wherever_it_is_scrolled(console):
    console.page.set_viewport_size({"width": 390, "height": 500})
    console.page.evaluate("scrollTo(9999, 9999)")
    console.page.mouse.click(340, 30)
    assert orders(console.desk, 1) == ["stop"]
