"""Stop and the other keys in each state of the page, and the page on a phone."""

import time

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from robot_rl.console.state import Goal, Status
from tests.page.operating import shows
from tests.waiting import until


def orders(console, count):
    return until(lambda: len(console.commands) >= count and [order.verb for order in console.commands])


@pytest.mark.parametrize("clicked", ["#wording", "#episodes button"])
def test_the_keys_and_the_button_work_in_the_instruction_box_and_in_a_replay(clicked, console, page):
    page.click(clicked)
    page.keyboard.press("p")
    page.keyboard.press("Escape")
    page.click("#stop")
    assert orders(console, 3) == ["pause", "stop", "stop"]
    page.keyboard.down("Space")
    until(lambda: console.hand(time.monotonic()).engaged)
    page.keyboard.up("Space")
    expect(page.locator("#replay")).to_be_hidden()


@pytest.mark.parametrize(
    "status", [Status("Practice", "waiting"), Status("Practice", "running", held="Paused")]
)
def test_closing_a_replay_with_two_escapes_does_not_end_a_job_that_stands_still(console, page, status):
    console.status = status
    expect(page.locator("#start")).to_be_enabled()
    page.click("#episodes button")
    page.evaluate("""heardAt = performance.now();
        for (const _ of [1, 2]) dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}))""")
    expect(page.locator("#replay")).to_be_hidden()
    page.keyboard.press("p")
    assert orders(console, 1) == ["pause"]


def test_other_keyboard_layouts_give_the_orders_that_were_meant(console, page):
    azerty_forward, cyrillic_y, qwertz_y = ("z", "KeyW"), ("\u043d", "KeyY"), ("y", "KeyZ")
    for pressed in azerty_forward, cyrillic_y, qwertz_y:
        page.evaluate("([key, code]) => dispatchEvent(new KeyboardEvent('keydown', {key, code}))", pressed)
    assert orders(console, 2) == ["success", "success"]
    page.evaluate("useLayout(new Map([['KeyW', 'z'], ['KeyS', 's']]))")
    expect(page.locator("#keys")).to_contain_text("Z/S dx")
    expect(page.locator("[data-verb=undo] kbd")).to_be_hidden()


def test_no_verdict_changes_in_silence(console, page):
    console.outcomes = (replace(console.outcomes[0], verdict=None),)
    expect(page.locator("#last")).to_have_text("Episode 0 is now: no verdict")


def test_on_a_phone_nothing_is_off_the_side_and_stop_stays_on_the_screen(console, page):
    console.images = dict.fromkeys(("front", "wrist"), np.zeros((64, 64, 3), np.uint8))
    console.status = replace(console.status, instruction="x" * 200, job="A job with a rather long name")
    console.goal = Goal("demonstration", 19, 20)
    expect(page.locator("#count")).to_have_text("19 of 20 demonstrations")
    expect(page.locator("#cameras img")).to_have_count(2)
    assert page.locator("#cameras img").first.bounding_box()["width"] > 300, "a small camera is enlarged"
    page.set_viewport_size({"width": 390, "height": 500})
    page.click("#episodes button")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.evaluate("scrollTo(9999, 9999)")
    page.mouse.click(340, 30)
    assert orders(console, 1) == ["stop"]


def test_without_a_connection_only_stop_looks_live_and_it_is_sent_later(console, page):
    page.evaluate("socket.onclose = null; socket.close()")
    shows(page, "No connection")
    expect(page.locator("main")).to_have_attribute("inert", "")
    page.click("#stop")
    page.evaluate("connect()")
    assert orders(console, 1) == ["stop"]
    expect(page.locator("main")).not_to_have_attribute("inert", "")
