"""What an operator does at the page of a real robot."""

from playwright.sync_api import expect

from tests.waiting import until


def shows(page, text):
    expect(page.locator("#control")).to_have_text(text)


def begin(page, job):
    """One Start lets the robot go to its starting pose, and the next begins the episode."""
    expect(page.locator("#prompt")).to_contain_text("Stand clear")
    page.keyboard.press("Enter")
    until(lambda: job.console.status.phase == "waiting" and "Stand clear" not in job.console.status.prompt)
    page.keyboard.press("Enter")
    expect(page.locator("#reset")).to_be_enabled()


def drive(page, job, key="KeyW", ticks=2):
    until_driven = len(job.console.status.takeovers) + ticks
    page.keyboard.down(key)
    page.keyboard.down("Space")
    until(lambda: len(job.console.status.takeovers) >= until_driven)
    page.keyboard.up("Space")
    page.keyboard.up(key)


def episode(page, job, key):
    begin(page, job)
    page.keyboard.press(key)


def opened_report(page):
    """The lines that it opens with, and all of its text."""
    with page.expect_popup() as popup:
        page.click("#report")
    with popup.value as report:
        expect(report.locator("#conclusion")).to_have_css("border-left-width", "4px")
        return report.locator("#conclusion > *").all_text_contents(), report.locator("body").inner_text()
