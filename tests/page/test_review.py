"""The review of what the learned done has judged alone, and the report of a run that a person taught."""

import json
from contextlib import closing

from msgspec.structs import replace
from playwright.sync_api import expect

from robot_rl.console.state import Status
from robot_rl.core.types import Outcome
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.loader import dump_recipe, load_recipe
from robot_rl.reporting.report import write_report
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import OutcomeReport, TickReport
from tests.fakes import make_tick, slider_bundle
from tests.learner.fakes import join, play
from tests.page.operating import opened_report, shows
from tests.waiting import until


def by_model(episode, probability, **fields):
    done = probability >= 0.8
    return Outcome(
        "robot", episode, False, 2, 0, done, done, judge="model", done_probability=probability, **fields
    )


def test_a_running_job_offers_the_closest_calls_first(console, page):
    console.status = Status("Practice", "finished")
    sure = [by_model(number, 0.9999) for number in range(10, 30)]
    doubted = by_model(5, 0.99999, discarded=True, fault="done came too soon")
    others = by_model(6, 0.8, reset=True, discarded=True), replace(by_model(7, 0.8), judge="operator")
    console.outcomes = (
        by_model(1, 0.3),
        by_model(2, 0.95),
        by_model(3, 0.82),
        by_model(4, 0.7),
        doubted,
        *others,
        *sure,
    )
    expect(page.locator("#unreviewed")).to_contain_text("25 episodes")
    offered = [int(text.split()[0]) for text in page.locator("#unsure button").all_text_contents()]
    assert offered == [5, 3, 4, 2, 1, *range(10, 15)]
    page.locator("#unsure button").nth(1).click()
    expect(page.locator("#said")).to_contain_text("probability reached 0.82")
    page.evaluate("heardAt = performance.now(); dispatchEvent(new KeyboardEvent('keydown', {key: 'n'}))")
    given = until(lambda: console.commands)[0]
    assert (given.verb, given.episode) == ("failure", 3)


def test_verdicts_on_a_run_that_has_ended_are_what_its_next_learner_learns(
    command, page, recipe, tmp_path, capsys
):
    run, recipe = RunFolder(tmp_path / "run"), load_recipe(recipe)
    with open_learner(recipe, run.root) as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250, 250], True)
        for number, brightness, probability in (1, 250, 0.99), (2, 160, 0.81), (3, 90, 0.7):
            for index, level in enumerate([0, 0, brightness]):
                learner.respond(b"a", TickReport(make_tick(index, level, episode=number)))
            learner.respond(b"a", OutcomeReport(by_model(number, probability)))
    with closing(EpisodeStore(run.store)) as store:  # This model is only ever certain.
        for number, probability in (1, 0.99), (2, 0.81), (3, 0.7):
            store.replace_outcome(by_model(number, probability))
        assert [store.labels("robot", number)[-1][4] for number in (1, 2, 3)] == [True, True, False]

    job = command("review", run.root, "--json")
    expect(page.locator("#count")).to_have_text("0 of 3 reviews")
    page.locator("#unsure button").first.click()
    for number, ruling in (2, "failure"), (3, "success"), (1, "discard"):
        expect(page.locator("#replayed")).to_contain_text(f"Episode {number}")
        expect(page.locator("#past img")).to_have_js_property("naturalWidth", 16)
        page.click(f"[data-ruling={ruling}]")
    expect(page.locator("#count")).to_have_text("3 of 3 reviews")
    page.click("[data-verb=undo]")
    expect(page.locator("#count")).to_have_text("2 of 3 reviews")
    page.get_by_role("button", name="Finish").click()
    assert job.end() == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["reviewed"], result["overturned"], result["unreviewed"]) == (2, 2, 1)
    shows(page, "Finished")
    assert "1 false done" in opened_report(page)[0][-1]

    with open_learner(recipe, run.root) as learner:
        join(learner, recipe)
        assert not play(learner, 4, [0, 155, 155], None)[-1], (
            "the reward model has learned from the false done"
        )
    with closing(EpisodeStore(run.store)) as store:
        assert [store.labels("robot", number)[-1][4] for number in (1, 2, 3)] == [True, False, True]


def test_the_report_of_a_taught_run_opens_with_whether_it_improved_and_the_help(page, recipe, tmp_path):
    run = RunFolder(tmp_path / "run")
    slider_bundle().save(run.bundle)
    run.recipe.write_bytes(dump_recipe(load_recipe(recipe)))
    with closing(EpisodeStore(run.store)) as store:
        for number in range(43):
            driven = 60 if number < 3 else 30 * (number < 19 or number == 40)
            store.add_outcome(Outcome("robot", number, number < 3, 60, driven, False, True))
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(write_report(run).as_uri())
    answer, evidence, sureness, effort = page.locator("#conclusion > *").all_text_contents()[:4]
    assert answer == "The policy improved."
    assert "4 of 20 (20%) episodes at the start of practice and in 19 of 20 (95%) at the end" in evidence
    assert "p < 0.001" in sureness and "76% to 99%" in sureness
    assert effort == (
        "It took 3 demonstrations, and takeovers in 17 of 40 practice episodes. "
        "The operator drove for 1.1 of the robot's 4.3 minutes."
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
