"""A LeRobot checkpoint's cameras, state and actions are matched to a robot's, or refused."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera, StateChannel
from robot_rl.core.types import Observation, Query
from robot_rl.data.bundle import Bundle
from robot_rl.policies.lerobot.checkpoint import require_names
from robot_rl.policies.lerobot.policy import LeRobotPolicy
from tests.policies.arm import (
    ARM,
    JOINTS,
    LARGER,
    LONGER,
    SHUFFLE,
    SHUFFLED,
    ask,
    bundle,
    close,
    lerobots_actions,
    load,
    noise,
)
from tests.policies.checkpoints import (
    ACTION,
    IMAGES,
    STATE,
    edit_json,
    opened_by_lerobot,
    variant,
)


def name_in_a_dataset(folder, state=JOINTS, action=JOINTS):
    names = {STATE: state, ACTION: action}
    features = {key: {"dtype": "float32", "shape": [3], "names": value} for key, value in names.items()}
    info = {"codebase_version": "v3.0", "fps": 10, "data_path": "data", "features": features}
    root = folder.with_name("dataset")
    (root / "meta").mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    dataset = {"repo_id": "a/b", "root": str(root.parent), "subfolder": root.name}
    (folder / "train_config.json").write_text(json.dumps({"dataset": dataset}))
    return root


@pytest.mark.parametrize("told_by", ["recipe", "dataset", "config"])
def test_shuffled_joints_give_the_same_command(told_by, saved, loaded, act, tmp_path):
    kind = "pi05" if told_by == "config" else "act"
    if told_by == "dataset":
        dataset = name_in_a_dataset(act, action=[f"{joint}.pos" for joint in JOINTS])
        bundle(act, SHUFFLED).save(tmp_path / "bundle")
        shutil.rmtree(dataset)  # As on another host.
        policy = LeRobotPolicy(Bundle.load(tmp_path / "bundle"))
    else:
        policy = load(saved(kind), SHUFFLED, **{"state": JOINTS, "action": JOINTS} if kind == "act" else {})
    query = ask(0)
    seen = dataclasses.replace(query.observation, state=query.observation.state[SHUFFLE])
    found = policy.predict([Query(seen, query.future_state[SHUFFLE])], noise(kind))
    close(found, loaded(kind).predict([query], noise(kind))[..., SHUFFLE])


def test_a_real_robot_is_refused_a_checkpoint_that_leaves_its_order_to_be_guessed(act, capsys):
    with pytest.raises(InputError, match=r"does not name its actions.*set lerobot\.action"):
        require_names(bundle(act))
    require_names(bundle(act, action=JOINTS))
    load(act)
    assert not capsys.readouterr().out


def test_statistics_in_other_units_are_refused(act):
    state = tuple(replace(c, unit="deg", low=-180, high=180) for c in ARM.state)
    action = tuple(replace(c, unit="deg", low=-180, high=180) for c in ARM.action)
    with pytest.raises(InputError, match="its statistics are in other units"):
        load(act, replace(ARM, state=state, action=action))


def test_names_pick_cameras_and_a_part_of_the_state(act, loaded):
    cameras = (Camera("side", 64, 64), Camera("hand", 32, 24), ARM.cameras[0])
    spec = replace(ARM, state=(StateChannel("force", "N", 0, 9), *ARM.state), cameras=cameras)
    query = ask(0)
    images = {"hand": query.observation.images["wrist"], "front": query.observation.images["front"]}
    state = np.float32([7, *query.future_state])
    policy = load(act, spec, cameras={"wrist": "hand"}, state=JOINTS)
    close(policy.predict([Query(Observation(images, state, "", 0), state)]), loaded("act").predict([query]))


def test_a_renamed_camera_is_found_under_its_recorded_name(act, loaded):
    swap = {IMAGES + "front": IMAGES + "wrist", IMAGES + "wrist": IMAGES + "front"}
    edit_json(act / "policy_preprocessor.json", lambda t: t["steps"][0]["config"].update(rename_map=swap))
    query = ask(0)
    images = dict(zip(("wrist", "front"), query.observation.images.values(), strict=True))
    swapped = Query(dataclasses.replace(query.observation, images=images), query.future_state)
    close(load(act).predict([swapped]), loaded("act").predict([query]))


@pytest.mark.parametrize(
    ("spec", "names", "cause"),
    [
        (LARGER, {}, "images.front at 32x24 and does not resize.*'front' is 64x40"),
        (replace(ARM, cameras=ARM.cameras[:1]), {}, "camera 'wrist'.*set lerobot.cameras"),
        (ARM, {"cameras": {"frnt": "front"}}, "'frnt'; did you mean 'front'"),
        (ARM, {"cameras": {"front": "wrst"}}, "'wrst'; did you mean 'wrist'"),
        (LONGER, {}, "state has 3 numbers, and the robot's has 4; set lerobot.state"),
        (replace(ARM, action=ARM.action[:2]), {}, "action has 3 numbers, and the robot's has 2"),
        (ARM, {"state": JOINTS[:2]}, "lerobot.state has 2 names"),
        (ARM, {"action": ("elbow", "elbow", "gripper")}, "'elbow' twice"),
        (ARM, {"action": ("knee", "elbow", "gripper")}, "lerobot.action has 'knee'"),
    ],
)
def test_a_robot_that_does_not_fit_is_refused(spec, names, cause, saved):
    with pytest.raises(InputError, match=cause):
        load(saved("act"), spec, **names)


def test_names_that_only_partly_match_are_not_guessed(act):
    name_in_a_dataset(act, state=("elbow", "knee", "gripper"))
    with pytest.raises(InputError, match=r"checkpoint's state has 'knee'.*set lerobot\.state"):
        load(act)


def test_only_the_policy_resizes(saved, loaded):
    query = ask(0, LARGER)
    (chunk,) = load(saved("pi05"), LARGER).predict([query], noise("pi05"))
    close(chunk[:6], lerobots_actions(opened_by_lerobot(saved("pi05")), query, noise("pi05")))
    with pytest.raises(InputError, match="camera 'front' gave a frame"):
        loaded("act").predict([query])


def test_a_camera_is_not_enlarged_for_a_policy_that_was_trained_on_more(saved, tmp_path):
    folder = variant(saved("pi05"), tmp_path / "vga")
    vga = {IMAGES + "front": {"type": "VISUAL", "shape": [3, 480, 640]}}
    edit_json(folder / "config.json", lambda table: table["input_features"].update(vga))
    with pytest.raises(InputError, match=r"640x480.*'front' enlarged"):
        load(folder)


def test_a_base_models_leftover_features_are_ignored(saved, loaded, tmp_path):
    """lerobot-train keeps the base model's state size and spare cameras in the config."""
    folder = variant(saved("pi05"), tmp_path / "tuned")
    leftovers = {
        STATE: {"type": "STATE", "shape": [32]},
        IMAGES + "spare": {"type": "VISUAL", "shape": [3, 224, 224]},
    }
    edit_json(folder / "config.json", lambda table: table["input_features"].update(leftovers))
    close(load(folder).predict([ask(0)], noise("pi05")), loaded("pi05").predict([ask(0)], noise("pi05")))
