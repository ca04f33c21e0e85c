"""Whole commands, from the first Start to the result on the page."""

import json
from contextlib import closing

from playwright.sync_api import expect

from robot_rl.data.store import EpisodeStore
from tests.page.fakes import Lamp
from tests.page.operating import begin, drive, episode, opened_report, shows
from tests.waiting import until


def outcomes(folder):
    with closing(EpisodeStore(folder / "episodes.sqlite")) as store:
        return store.outcomes()


def demonstrate(page, job, key="y"):
    begin(page, job)
    drive(page, job)
    page.keyboard.press(key)


def test_taking_back_a_discard_at_the_end_starts_nothing_and_finish_shows_the_result(
    command, page, recipe, tmp_path, capsys
):
    job, count = (
        command("record", recipe, "--episodes", 1, "--out", tmp_path / "demos"),
        page.locator("#count"),
    )
    expect(count).to_have_text("0 of 1 demonstration")
    demonstrate(page, job)
    shows(page, "All done")
    page.keyboard.press("x")
    expect(count).to_have_text("0 of 1 demonstration")
    shows(page, "Ready to start")
    page.keyboard.press("z")
    shows(page, "All done")
    expect(count).to_have_text("1 of 1 demonstration")
    page.get_by_role("button", name="Finish").click()
    assert job.end() == 0
    assert [outcome.verdict for outcome in outcomes(tmp_path / "demos")] == [True]
    page.wait_for_timeout(1300)  # Longer than a silence that means "No connection".
    assert page.locator("#control").text_content() == "Finished"
    assert page.locator("#words").inner_text() == capsys.readouterr().out.strip()
    assert page.locator("button:visible").count() == 0


def test_an_error_that_ends_the_job_is_shown(command, page, recipe, tmp_path, monkeypatch):
    def jammed(self, seed):
        raise OSError("the slider is jammed")

    job = command("record", recipe, "--out", tmp_path / "demos")
    shows(page, "Ready to start")
    monkeypatch.setattr(Lamp, "reset", jammed)
    page.keyboard.press("Enter")
    shows(page, "Failed")
    assert (page.locator("#words").inner_text(), job.end()) == ("the slider is jammed", 2)


def test_a_blind_comparison_names_no_bundle_and_loses_no_trial(command, page, recipe, tmp_path, capsys):
    job = command("eval", recipe, "--against", tmp_path / "start", "--episodes", 1, "--json")
    begin(page, job)
    until(lambda: job.console.status.inference)
    expect(page.locator("#instruction")).to_have_text("go")
    shows(page, "Policy is driving")
    assert page.locator("#health dt").all_text_contents() == ["Console link", "Safety"]
    assert page.evaluate("[latest.status.late_ticks, latest.status.inference]") == [None, ""]
    page.keyboard.press("y")
    episode(page, job, "y")
    shows(page, "All done")
    page.keyboard.press("x")
    episode(page, job, "r")  # The repeat is given up, and the trial is brought back after all.
    expect(page.locator("#prompt")).to_contain_text("Stand clear")
    page.keyboard.press("z")
    shows(page, "All done")
    expect(page.locator("#count")).to_have_text("2 of 2 trials")
    page.keyboard.press("Enter")
    assert job.end() == 0
    result = json.loads(capsys.readouterr().out)
    assert [(side["episodes"], side["success"]) for side in (result, result["against"])] == [(1, 1)] * 2


def test_practice_counts_and_ends_alike_on_the_page_in_the_terminal_and_in_the_report(
    command, page, recipe, tmp_path, capsys
):
    run, count = tmp_path / "run", page.locator("#count")
    job = command("train", recipe, "--episodes", 2, "--out", run)
    expect(count).to_have_text("0 of 1 demonstration")
    demonstrate(page, job)
    expect(count).to_have_text("0 of 2 episodes")
    episode(page, job, "r")
    expect(page.locator("#last")).to_have_text("Episode 1 had no verdict, so it does not count")
    episode(page, job, "y")
    expect(count).to_have_text("1 of 2 episodes")
    expect(page.locator("#unassisted")).to_have_text("100%")

    begin(page, job)
    Lamp.lit = True
    expect(page.locator("#prompt")).to_contain_text("The learned done ended this episode")
    page.keyboard.press("n")
    shows(page, "All done")
    expect(page.locator(".tiles b")).to_have_text(["50%", "0%", "0%"])
    expect(page.locator("#record")).to_have_text("False dones1")
    expect(page.locator("#episodes button").first).to_contain_text("failure, false done")
    page.keyboard.press("Enter")
    assert job.end() == 0
    shows(page, "Finished")
    printed, (opening, _) = capsys.readouterr(), opened_report(page)
    assert page.locator("#words p").all_text_contents() == printed.out.splitlines()
    assert opening == printed.out.splitlines()[: len(opening)]
    assert "unassisted success 50%, assisted success 0%, takeovers 0%" in opening[-1]
    assert "1 false done" in opening[-1]
    assert "Practising 2/2 unassisted 50%, takeovers 0%, false dones 1" in printed.err

    # As a simulator would have scored it. Then the run goes on, and Stop cuts its first episode short.
    score = {"episodes": 50, "success": 1.0, "interval": [0.929, 1], "mean_ticks": 9}
    (run / "after.json").write_text(json.dumps(score))
    summary = json.loads((run / "summary.json").read_text())
    (run / "summary.json").write_text(json.dumps(summary | {"success_after": 1.0}))
    Lamp.lit, job = False, command("train", recipe, "--episodes", 3, "--out", run, "--json")
    begin(page, job)
    assert not any((run / name).exists() for name in ("after.json", "summary.json", "report.html"))
    page.click("#stop")
    assert (job.end(), json.loads(capsys.readouterr().out)["episodes"]) == (0, 2)
    shows(page, "Stopped")
    again, whole = opened_report(page)
    assert again[-1] == opening[-1] and "After" not in whole
