import numpy as np
import pytest
from PIL import Image, ImageDraw

from robot_rl.core.errors import InputError
from robot_rl.data.references import find_swaps, load_reference, measure_drift, save_references


def scene(seed, size=(96, 72), shift=(0, 0), turn=0.0, objects=0, light=1.0):
    """Furniture that `seed` fixes, three objects that `objects` places, and a sensor's noise."""
    image = Image.new("RGB", (600, 600), (130, 120, 100))
    for rng, count, reach, extent in (
        (np.random.default_rng(seed), 25, 300, 110),
        (np.random.default_rng([seed, objects]), 3, 100, 30),
    ):
        for _ in range(count):
            corners = 300 + rng.uniform(-reach, reach, 2) + rng.uniform(-extent, extent, (4, 2))
            ImageDraw.Draw(image).polygon(corners.ravel().tolist(), tuple(rng.integers(20, 200, 3).tolist()))
    moved = [400 / size[0] * pixels for pixels in shift]
    image = image.rotate(-turn, Image.Resampling.BILINEAR, translate=moved)
    pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR, (100, 150, 500, 450)), float)
    pixels = pixels * np.linspace(light, (1 + light) / 2, size[0])[:, None]
    return (pixels + np.random.default_rng(objects).normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


def test_references_are_lossless_and_stay_in_their_folder(tmp_path):
    images = {name: scene(seed) for seed, name in enumerate(["front", "../up", "/a/b", "a%2Fb", "a/b", ".."])}
    save_references(folder := tmp_path / "references", images)
    assert [path.parent for path in tmp_path.rglob("*") if path.is_file()] == [folder] * len(images)
    for name, image in images.items():
        np.testing.assert_array_equal(load_reference(folder, name), image)


def test_a_damaged_reference_and_an_unwritable_folder_are_named(tmp_path):
    (tmp_path / "front.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"cannot read the reference .*front\.png"):
        load_reference(tmp_path, "front")
    with pytest.raises(InputError, match="cannot save reference images"):
        save_references(tmp_path / "front.png", {"front": scene(0)})


@pytest.mark.parametrize("seed", range(4))
def test_other_light_and_moved_objects_are_no_drift(seed):
    drift = measure_drift(scene(seed), scene(seed, objects=1, light=0.4))
    assert drift.recognised and drift.pixels < 0.5


@pytest.mark.parametrize(
    ("size", "shift", "turn"),
    [((96, 72), (3, -2), 0), ((96, 72), (0, 0), 4), ((64, 48), (-9, 5), -8), ((640, 480), (22, 9), 2)],
)
def test_a_bump_is_measured_despite_them(size, shift, turn):
    drift = measure_drift(scene(5, size), scene(5, size, shift, turn, objects=1, light=0.6))
    assert drift.recognised
    assert drift.shift == pytest.approx(shift, abs=size[0] / 128)
    assert drift.turn == pytest.approx(turn, abs=0.7)
    assert drift.pixels >= 0.8 * max(np.hypot(*shift), np.radians(abs(turn)) * np.hypot(*size) / 2)


def test_another_scene_and_a_blank_one_are_not_recognised():
    blank = np.zeros((72, 96, 3), np.uint8)
    for reference, frame in (scene(0), scene(1)), (scene(2), scene(3)), (scene(0), blank), (blank, blank):
        assert not measure_drift(reference, frame).recognised


def test_only_swapped_cameras_are_reported():
    references = {"left": scene(0), "right": scene(1), "top": scene(2)}
    frames = {"left": scene(1, objects=1), "right": scene(0, shift=(4, 0)), "top": scene(2, light=0.5)}
    assert find_swaps(references, frames) == {"left": "right", "right": "left"}
    assert find_swaps({"a": scene(0), "b": scene(0)}, {"a": scene(0, objects=1), "b": scene(0)}) == {}
