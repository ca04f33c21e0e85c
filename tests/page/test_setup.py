"""Set-up, by mouse and keyboard."""

import pytest
from playwright.sync_api import expect

from robot_rl.cli.main import main
from robot_rl.data.references import load_reference
from robot_rl.recipes.loader import load_recipe
from tests.page.operating import begin, drive, shows


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "bench.toml").write_text('robot.class = "tests.page.fakes:Bench"')
    return tmp_path / "bench.toml"


def drag(page, pixels):
    expect(page.locator("#cameras img").first).to_have_js_property("naturalWidth", 64)
    box = page.locator("#cameras img").first.bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["x"] + pixels(box["width"]), box["y"] + pixels(box["height"]))
    page.mouse.up()


def test_a_slip_crops_nothing_and_a_crop_can_be_undone_with_its_references(command, page, bench, tmp_path):
    job, cell, file = (
        command("setup", bench, "--out", tmp_path),
        page.locator("#cell"),
        tmp_path / "recipe.toml",
    )
    page.click("[data-verb=reference]")
    expect(cell).to_contain_text("Referencessaved")
    drag(page, lambda side: 6)
    page.click("[data-verb=mark]")
    expect(cell).to_contain_text("Marks1")
    assert (job.console.setup.changes, job.console.setup.references) == (2, True)
    drag(page, lambda side: side / 16)
    expect(page.locator("#notice")).to_contain_text("at least 8 pixels")
    drag(page, lambda side: side / 2)
    expect(cell).to_contain_text("Referencesnone")
    assert load_recipe(file).cameras.crops == {"usb0": (0, 0, 32, 32)}
    page.keyboard.press("z")
    expect(cell).to_contain_text("Referencessaved")
    cameras = load_recipe(file).cameras
    assert (cameras.crops, cameras.references) == ({}, str(tmp_path / "references"))


def test_cameras_are_named_the_reset_pose_is_marked_and_the_folder_reopens(
    command, page, bench, tmp_path, capsys
):
    out, cell, names = tmp_path / "cell", page.locator("#cell"), page.locator("#names input")
    job = command("setup", bench, "--out", out)
    drag(page, lambda side: side / 2)
    begin(page, job)
    expect(names.first).to_be_editable()
    for box in names.all():
        box.fill("")
        box.press_sequentially("wrist")  # Its R is a letter here, and no reset.
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("two cameras with the name 'wrist'")
    names.first.fill("front")
    page.keyboard.press("Enter")
    expect(page.locator("#cameras figcaption")).to_have_text(["1 · front", "2 · wrist"])
    drive(page, job)
    page.click("#pose")
    page.click("[data-verb=reference]")
    expect(cell).to_contain_text("Referencessaved")
    page.get_by_role("button", name="Finish").click()
    assert job.end() == 0
    shows(page, "Finished")

    recipe = load_recipe(out / "recipe.toml")
    start, cameras = recipe.robot.options["start"], recipe.describe_robot().cameras
    assert start > 0.3
    assert [(camera.name, camera.crop) for camera in cameras] == [("front", (0, 0, 32, 32)), ("wrist", None)]
    assert [load_reference(out / "references", name).mean() // 20 for name in ("front", "wrist")] == [1, 6]

    for given in bench, out / "recipe.toml":
        job = command("setup", given, "--out", out)
        expect(cell).to_contain_text(f"Crop of front0, 0, 32, 32Reset pose{start}Referencessaved")
        page.keyboard.press("Escape")
        assert (job.end(), load_recipe(out / "recipe.toml")) == (0, recipe)
    assert main(["setup", str(bench), "--out", str(out), "--seed", "4"]) == 2
    assert "has seed = 0, not 4" in capsys.readouterr().err
