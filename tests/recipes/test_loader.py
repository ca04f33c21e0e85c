import re
from pathlib import Path

import msgspec.inspect
import pytest

from robot_rl.cli.arguments import parse
from robot_rl.core.errors import InputError
from robot_rl.core.limits import MAX_CONFIG_BYTES
from robot_rl.recipes.loader import _keys, dump_recipe, load_recipe
from robot_rl.recipes.schema import Recipe

TEXT = 'extends = "pick"  # für mich\nbundle = "my bundle"\n\n[actor]\ndelay = 2\n'


def from_flags(*flags):
    arguments, overrides = parse(["train", "pick", "--out", "x", *flags])
    return load_recipe(arguments.recipe, overrides)


@pytest.mark.parametrize("content", [TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_extends_a_recipe_and_its_paths_start_at_the_file(tmp_path, content):
    (tmp_path / "mine.toml").write_bytes(content)
    recipe = load_recipe(tmp_path / "mine.toml")
    assert (recipe.actor.delay, recipe.clock, recipe.bundle) == (2, "lockstep", str(tmp_path / "my bundle"))


def test_a_saved_recipe_reads_back_and_spells_out_its_defaults(tmp_path):
    recipe = load_recipe("debug", {"actor.name": 'a "name"\n[x]'})
    (tmp_path / "r.toml").write_bytes(dump_recipe(recipe))
    assert load_recipe(tmp_path / "r.toml") == recipe
    assert b"gamma = " in dump_recipe(recipe)


def test_flags_override_one_key_each():
    flags = "--delay 1 --learner.batch-size=64 --safety.workspace.z [0.1,0.2] --world nominal --seed 0"
    recipe = from_flags(*flags.split())
    assert (recipe.actor.delay, recipe.learner.batch_size, recipe.robot.options["world"]) == (
        1,
        64,
        "nominal",
    )
    assert recipe.safety.workspace == load_recipe("pick").safety.workspace | {"z": (0.1, 0.2)}


def test_another_class_drops_the_old_options():
    assert from_flags("--robot.options.port", "3", "--robot.class", "mine:Arm").robot.options == {"port": 3}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--actor.dealy 2", "'actor.dealy'; did you mean 'actor.delay'"),
        ("--lerner.gamma 1", "did you mean 'learner'"),
        ("--critics 1", "did you mean 'learner.critics'"),
        ("--learner.gamma 1.5", "<= 1.0 - at `learner.gamma`"),
        ("--learner.gamma nan", "at `learner.gamma`"),
        ("--delay -1", "at `actor.delay`"),
        ("--inference fast", "'actor.inference' must be one of auto, naive, rollforward, rtc, sync"),
        ("--actor 3", "at `actor`"),
        ("--actor.delay", "needs a value"),
        ("stray", "unexpected argument"),
    ],
)
def test_a_bad_flag_names_its_cause(flags, message):
    with pytest.raises(InputError, match=re.escape(message)):
        from_flags(*flags.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'extends = "pick"\n[practice]\nepisods = 3', "did you mean 'practice.episodes'"),
        (b'extends = "pik"', "did you mean 'pick'"),
        (b'extends = "r.toml"', "extends itself"),
        (b'extends = "gone.toml"', "no recipe file"),
        (b"format = 2", "format version 2"),
        (b"seed = = 1", "line 1"),
        ("seed = 1".encode("utf-16"), "UTF-8"),
        (b"seed = 1", "missing required field"),
        pytest.param(b"#" * (MAX_CONFIG_BYTES + 1), "larger than", id="huge"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, content, message):
    (tmp_path / "r.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.toml")


def test_every_key_is_documented():
    manual = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    keys = [key for key, kind in _keys(msgspec.inspect.type_info(Recipe)) if not hasattr(kind, "fields")]
    assert [key for key in keys if f"`{key}`" not in manual] == []
