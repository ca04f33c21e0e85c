from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.cli.arguments import parse
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import Camera
from robot_rl.core.types import Observation, Query
from robot_rl.data.bundle import Bundle
from robot_rl.jobs.finetune import finetune, finetune_on
from robot_rl.policies.imitation.trainer import Trainer
from robot_rl.policies.lerobot.checkpoint import Names, lerobot_part
from robot_rl.policies.loading import load_residual, load_vla, residual_part
from robot_rl.runtime.bc_dataset import open_demonstrations, worth_imitating
from tests.data.layouts import EYE, actions, change_rows, identify, picture, states, write_dataset
from tests.fakes import SPEC

DATA = "data/chunk-000/episode_000001.parquet"


def changed(recipe, **keys):
    return replace(recipe, finetune=replace(recipe.finetune, **keys))


def versions(folder):
    return {name: part.version for name, part in Bundle.load(folder).parts.items()}


@pytest.mark.parametrize(
    ("controls", "success", "demonstration", "wanted"),
    [
        ("..ppphh..ppp.", True, False, ".....xx..xxx."),
        ("..ppphh..ppp.", False, False, ".....xx......"),
        ("..ppp.", None, False, "......"),
        ("hhh.", None, True, "xxx."),
        ("hhh.", False, True, "...."),
    ],
)
def test_corrections_and_the_way_to_success_are_imitated_but_no_mistake_or_wait(
    controls, success, demonstration, wanted
):
    """Controls are the policy's, the human's or a hold."""
    executed = np.float32([[0.1 * (control != "."), 0.5] for control in controls])
    episode = SimpleNamespace(success=success, demonstration=demonstration)
    chosen = worth_imitating(episode, executed, np.array(list(controls)) == "h", MotionModel(SPEC))
    assert "".join(np.where(chosen, "x", ".")) == wanted


def test_frames_stay_with_their_rows_when_an_episode_breaks_half_way(tmp_path):
    root = write_dataset(tmp_path / "d", codec=None)
    change_rows(root / DATA, lambda row: {EYE: {"bytes": b"junk"}} if row["timestamp"] == 0.4 else {})
    with open_demonstrations([str(root)], SPEC, tmp_path) as (data, broken):
        assert "frame 4" in broken["episode_000001"]
        assert data.states.tolist() == states(0) + states(2)
        assert list(map(identify, data.frames["eye"][np.array([12, 5, 6])])) == [(2, 6), (0, 5), (2, 0)]


def test_the_bundle_imitates_the_data_states_its_delay_and_drops_the_old_residual(recipe, tmp_path):
    start = recipe.load_bundle()
    residual = residual_part(load_residual(start, recipe.residual))
    Bundle(SPEC, {**start.parts, "residual": residual}).save(tmp_path / "bundle")
    result = finetune(
        changed(recipe, steps=200, learning_rate=0.01), write_dataset(tmp_path / "d"), tmp_path / "new"
    )
    bundle = Bundle.load(tmp_path / "new")
    assert (result.episodes, result.ticks, set(bundle.parts)) == (3, 22, {"encoder", "vla", "defaults"})
    assert load_vla(bundle).timing.trained_delay == result.trained_delay == 3
    state = np.float32(states(1)[2])
    query = Query(Observation({"eye": picture(1, 2)}, state, "stop", 0), state)
    before, after = (
        np.abs(load_vla(b).predict([query])[0, :4] - actions(1)[2:6]).mean() for b in (start, bundle)
    )
    assert after < min(0.05, before / 3)
    with pytest.raises(InputError, match="already holds a bundle"):
        finetune(recipe, tmp_path / "d", tmp_path / "new")


def test_an_interrupted_training_goes_on_to_the_very_same_weights(recipe, tmp_path, monkeypatch, caplog):
    recipe, data, step = changed(recipe, keep_keypoints=False), write_dataset(tmp_path / "d"), Trainer.step
    finetune(recipe, data, tmp_path / "whole")

    def interrupted(trainer):
        if trainer.steps == 12:
            raise KeyboardInterrupt
        return step(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("robot_rl.jobs.finetune._SAVE_EVERY", 0)
        patch.setattr(Trainer, "step", interrupted)
        finetune(recipe, data, tmp_path / "cut")
    with pytest.raises(InputError, match=r"finetune\.max_delay = 3, not 2"):
        finetune(changed(recipe, max_delay=2), data, tmp_path / "cut")
    with caplog.at_level("INFO"):
        finetune(changed(recipe, micro_batch=1), data, tmp_path / "cut")
    assert "at step 12" in caplog.text
    assert versions(tmp_path / "cut") == versions(tmp_path / "whole") != versions(tmp_path / "bundle")


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"cameras": {EYE: (16, 32)}}, "camera eye is 32 by 16"),
        ({"fps": 30}, "fps is 30"),
        ({"successes": (False,) * 3}, "none succeeded or had a correction"),
    ],
)
def test_data_that_cannot_teach_this_robot_is_refused(layout, cause, recipe, tmp_path):
    with pytest.raises(InputError, match=cause):
        finetune(recipe, write_dataset(tmp_path / "d", **layout), tmp_path / "new")
    assert not Bundle.exists(tmp_path / "new")


@pytest.mark.parametrize(("whole", "own"), [("cuda:99", "auto"), ("cpu", "cuda:99")])
def test_a_policy_trains_on_the_recipes_device_unless_it_has_its_own(whole, own, recipe, tmp_path):
    (tmp_path / "act").mkdir()
    (tmp_path / "act/config.json").write_text('{"type": "act", "input_features": {}}')
    start = Bundle(SPEC, {"vla": lerobot_part(str(tmp_path / "act"), Names())})
    recipe = changed(replace(recipe, device=whole), device=own)
    data = str(write_dataset(tmp_path / "d"))
    for bundle in start, recipe.load_bundle():
        with pytest.raises(InputError, match="device 'cuda:99'"):
            finetune_on(recipe, bundle, [data], tmp_path / "new")


def test_every_source_is_learned_from_and_a_tilde_is_the_home_folder(tmp_path, recipe, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_dataset(tmp_path / "a"), write_dataset(tmp_path / "b", successes=(True, False, False))
    arguments, _ = parse(["finetune", "pick", "--data=~/a", "--data=~/b", "--out=~/new"])
    assert finetune(changed(recipe, steps=2), arguments.data, arguments.out).ticks == 22 + 6
    assert Bundle.exists(tmp_path / "new")


def test_cameras_of_two_sizes_and_an_empty_instruction_make_a_policy(recipe, tmp_path):
    root = write_dataset(tmp_path / "d", cameras={EYE: (16, 16), "observation.images.top": (24, 32)})
    for name in "tasks", "episodes":
        path = root / f"meta/{name}.jsonl"
        path.write_text(path.read_text().replace('"go"', '""').replace('"stop"', '""'))
    spec = replace(SPEC, cameras=(*SPEC.cameras, Camera("top", 32, 24)))
    finetune_on(changed(recipe, steps=2), Bundle(spec, {}), [str(root)], tmp_path / "new")
    state, frames = np.float32(states(0)[0]), {"eye": picture(0, 0), "top": picture(0, 0, (24, 32))}
    [chunk] = load_vla(Bundle.load(tmp_path / "new")).predict(
        [Query(Observation(frames, state, "", 0), state)]
    )
    assert np.isfinite(chunk).all()
