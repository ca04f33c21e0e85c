"""The `reward` commands, on datasets in which a frame gets redder with time."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.cli.arguments import parse
from robot_rl.cli.reward import run
from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera
from robot_rl.data.bundle import Bundle
from robot_rl.jobs import reward_train
from robot_rl.recipes.loader import load_recipe
from robot_rl.reward_models import large
from tests.data.layouts import LENGTHS, write_dataset
from tests.fakes import SPEC, images, slider_bundle

G1 = Path(__file__).parents[3] / "shared/data/g1_move_can"


def reward(*arguments):
    said = []
    run(*parse(["reward", *map(str, arguments)]), lambda data, _: said.append(data))
    return json.loads(json.dumps(said[0], default=vars))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reward_train, "_STEPS", 150)
    slider_bundle().save(Path("small"))
    write_dataset(Path("data"))


def train(*arguments, data="data", out="model"):
    return reward("train", "--data", data, "--out", out, *arguments)


def test_the_pretrained_backbone_learns_and_is_judged_only_on_what_it_has_not_seen():
    trained = train("--hold-out", 0.4)
    [held_out] = trained["held_out"]["episodes"]
    assert trained["episodes"] == 2

    shutil.move("data", "moved")
    judged = reward("eval", "model", "--data", "moved", "--video", "out/curve.mp4")
    assert judged["episodes"] == [held_out]
    with av.open("out/curve.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) >= min(LENGTHS)

    scores = reward("score", "model", "--data", "moved")["episodes"]
    assert [len(episode["progress"]) for episode in scores] == list(LENGTHS)
    for episode in (episode for episode in scores if episode["name"] != held_out["name"]):
        assert episode["progress"] == pytest.approx(np.linspace(0, 1, len(episode["frames"])), abs=0.25)
        assert episode["done"][0] < 0.5 < episode["done"][-1]

    tasks = Path("moved/meta/tasks.jsonl")
    tasks.write_text(tasks.read_text().replace("go", "halt").replace("stop", "go").replace("halt", "stop"))
    scores = reward("score", "model", "--data", "moved")["episodes"]
    assert max(episode["progress"][-1] for episode in scores if episode["name"] != held_out["name"]) < 0.2


@pytest.mark.skipif(not G1.exists(), reason="the shared recordings are not here")
def test_one_reference_orders_another_real_episode(monkeypatch):
    monkeypatch.setattr(reward_train, "PRETRAINED_RATE_HZ", 1.0)
    trained = train("--reference", "episode_000008", "--hold-out", 0.03, data=G1)
    assert trained["episodes"] == 1
    assert trained["held_out"]["voc"] > 0.3


def test_a_broken_episode_is_named_and_the_others_are_used():
    next(Path("data").rglob("episode_000001.mp4")).unlink()
    trained = train("--backbone", "small")
    assert (trained["episodes"], list(trained["broken"])) == (2, ["episode_000001"])
    assert list(reward("score", "model", "--data", "data")["broken"]) == ["episode_000001"]


class Contrary:
    """A teacher for whom progress falls as the frame gets redder."""

    def __init__(self, bundle, model):
        pass

    def watch(self, first, instruction):
        return lambda images: np.array([images["eye"][..., 0].mean()])

    def score(self, embeddings):
        return 1 - embeddings[:, 0] / 200, np.zeros(len(embeddings))


def test_a_distilled_model_says_what_its_teacher_says(monkeypatch):
    monkeypatch.setitem(large._CLASSES, "vlm:", f"{__name__}:Contrary")
    train("--teacher", "vlm:contrary", "--hold-out", 0)
    student, teacher = (
        reward("score", name, "--data", "data")["episodes"][1] for name in ("model", "vlm:contrary")
    )
    assert student["progress"] == pytest.approx(teacher["progress"], abs=0.15)
    assert teacher["progress"][0] > 0.8 > 0.1 > teacher["progress"][-1]


def test_a_recipe_starts_from_a_trained_model_if_the_cameras_fit(tmp_path, monkeypatch):
    train("--backbone", "small")
    wanted = reward("score", "model", "--data", "data")["episodes"][0]["progress"][0]
    Path("lab.toml").write_text(
        'extends = "debug"\nreward.options.folder = "model"\n'
        'reward.class = "robot_rl.reward_models.loading:load_reward"'
    )
    monkeypatch.chdir("data")
    recipe = load_recipe(tmp_path / "lab.toml")
    model, first = recipe.reward(Bundle.load(tmp_path / "small")), images((30, 40, 60))
    assert model.score(model.watch(first, "go")(first)[None])[0] == pytest.approx([wanted], abs=0.05)
    with pytest.raises(InputError, match="needs the camera 'eye'"):
        recipe.reward(Bundle(replace(SPEC, cameras=(Camera("ear", 16, 16),)), {}))
    with pytest.raises(InputError, match="another encoder"):
        recipe.reward(slider_bundle())


def test_other_cameras_are_matched_as_told():
    train("--backbone", "small")
    write_dataset(Path("two"), cameras={f"observation.images.{name}": (16, 16) for name in ("left", "right")})
    with pytest.raises(InputError, match="looks through eye, and two has left, right"):
        reward("score", "model", "--data", "two")
    assert len(reward("score", "model", "--data", "two", "--camera", "right")["episodes"]) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--hold-out", 1], "under 1"),
        (["--reference", "episode_1"], "did you mean 'episode_000001'"),
        (["--camera", "eyes"], "did you mean 'eye'"),
        (["--backbone", "data"], "cannot load the backbone"),
        (["--teacher", "gpt"], "vlm:MODEL or lerobot:MODEL"),
        (["--out", "small"], "already holds a bundle"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        train(*arguments)
    assert not Path("model").exists()


def test_failures_alone_teach_nothing_and_seen_episodes_prove_nothing():
    write_dataset(Path("failures"), successes=[False] * 3)
    with pytest.raises(InputError, match="no successful episode"):
        train("--backbone", "small", data="failures")
    train("--backbone", "small")
    with pytest.raises(InputError, match="trained on every episode"):
        reward("eval", "model", "--data", "data")
