"""A real browser against the live twin, the learner and the inference worker."""

import json
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.loader import load_recipe
from tests.browser import chromium, console_address
from tests.waiting import until

MARKUP = '<img src=x onerror="document.title=1"> lift the <b>red</b> cube'
expect.set_options(timeout=90_000)


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


def stored(run):
    with closing(EpisodeStore(run / "episodes.sqlite")) as store:
        return list(store.ticks()), store.outcomes()


def test_an_operator_corrects_judges_and_stops_a_run(start, browser, tmp_path):
    run, quick = tmp_path / "run", ("--practice.demonstrations", 1, "--actor.max_ticks", 2000)
    process = start("train", "debug", "--teleop", "browser", "--out", run, *quick, "--done.threshold", 1)
    address, page, requests, errors = console_address(process), browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    assert browser.new_page().goto(address.partition("?")[0]).status == 403
    page.goto(address)
    control, keys = page.locator("#control"), page.keyboard

    def of(episode, who):
        return [tick for tick in stored(run)[0] if (tick.episode, tick.control) == (episode, who)]

    def begin():
        expect(control).to_have_text("Ready to start")
        keys.press("Enter")

    def drive(key, episode):
        """The direction goes down first and comes up last, so every tick of the takeover has it."""
        before = len(of(episode, "human"))
        keys.down(key)
        keys.down("Space")
        expect(control).to_have_text("Operator is driving")
        until(lambda: len(of(episode, "human")) >= before + 6)
        keys.up("Space")
        keys.up(key)

    begin()
    expect(page.locator("#held")).to_have_text("Waiting for you to drive")
    drive("KeyA", 0)
    keys.press("y")
    expect(control).to_have_text("Ready to start")
    left = of(0, "human")
    assert left[-1].state[1] - left[0].state[1] > 0.02, "the arm moved"

    page.fill("#wording", "allez")
    keys.press("Enter")
    expect(page.locator("#notice")).to_contain_text("knows no word of 'allez'")
    page.fill("#wording", MARKUP)
    keys.press("Enter")
    expect(page.locator("#instruction")).to_have_text(MARKUP)
    assert page.locator("#instruction *").count() == 0

    begin()
    expect(control).to_have_text("Policy is driving")
    drive("KeyE", 1)
    # On a busy machine the page may miss a heartbeat just as it lets go, and then has to resume.
    until(lambda: keys.press("Enter", delay=20) or control.text_content() == "Policy is driving")
    keys.press("n")
    until(lambda: len(stored(run)[1]) == 2)
    ticks, (_, outcome) = stored(run)
    ticks = [tick for tick in ticks if tick.episode == 1]
    pressed = [tick.index for tick in ticks if tick.human and np.allclose(tick.human[:3], [0, 0, 0.0125])]
    assert pressed == [tick.index for tick in ticks if tick.control == "human"]
    assert (outcome.human_ticks, outcome.verdict, ticks[0].instruction) == (len(pressed), False, MARKUP)
    assert page.locator("#progress").get_attribute("points") is not None

    page.get_by_role("button", name="1 · with help").click()
    expect(page.locator("#caption")).to_contain_text(f"Tick {outcome.ticks} · hold · {MARKUP}")
    page.locator("[data-ruling=success]").click()
    until(lambda: stored(run)[1][1].verdict is True)
    expect(page.locator("#assisted")).to_have_text("100%")
    keys.press("z")
    until(lambda: stored(run)[1][1].verdict is False)

    begin()
    keys.down("Space")
    expect(control).to_have_text("Operator is driving")
    until(lambda: of(2, "human"))
    page.close()
    page = browser.new_page()
    page.goto(address)
    expect(page.locator("#held")).to_contain_text("The input was lost")
    page.wait_for_timeout(1000)
    assert [tick for tick in stored(run)[0] if tick.episode == 2][-1].control == "human"

    page.click("#stop")
    summary = json.loads(process.communicate(timeout=90)[0])
    assert (process.returncode, summary["episodes"]) == (0, 1), "the episode that Stop ended does not count"
    assert stored(run)[0][-1].executed[:3] == [0, 0, 0]
    assert not errors
    assert {url.partition("?")[0].rpartition("/")[0] for url in requests if not url.startswith("data:")} == {
        address.partition("/?")[0]
    }


PAD = """
window.pad = {mapping: "standard", axes: [0, 0, 0, 0]};
pad.buttons = Array.from({length: 17}, () => ({pressed: false}));
navigator.getGamepads = () => [window.pad];
"""


def test_set_up_by_gamepad_and_mouse_gives_a_recipe(start, browser, tmp_path):
    process = start("setup", "debug", "--teleop", "browser", "--out", "cell")
    page = browser.new_page()
    page.add_init_script(PAD)
    page.goto(console_address(process))
    page.get_by_role("button", name="Start").click()
    page.click("[data-verb=mark]")
    expect(page.locator("#cell dd").first).to_have_text("1")
    page.evaluate("pad.axes[0] = -1; pad.buttons[5].pressed = true")
    expect(page.locator("#control")).to_have_text("Operator is driving")
    page.wait_for_timeout(600)
    page.evaluate("window.pad = null")
    expect(page.locator("#held")).to_contain_text("The input was lost")
    page.click("[data-verb=mark]")

    box = page.locator("#cameras img").first.bounding_box()
    for share, press in ((0.25, page.mouse.down), (0.75, page.mouse.up)):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + share * box["height"])
        press()
    page.click("[data-verb=reference]")
    expect(page.locator("#cell")).to_contain_text("saved")
    page.keyboard.press("Escape")
    recipe = load_recipe(json.loads(process.communicate(timeout=90)[0])["recipe"])
    assert recipe.cameras.crops == {"front": (16, 16, 48, 48)}
    assert recipe.safety.workspace["y"] != load_recipe("debug").safety.workspace["y"]
    assert recipe.safety.workspace["z"] == load_recipe("debug").safety.workspace["z"]
    assert {path.name for path in (tmp_path / "cell/references").iterdir()} == {"front.png", "wrist.png"}
