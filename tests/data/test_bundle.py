import json
import shutil

import numpy as np
import pytest

from robot_rl.core.errors import InputError
from robot_rl.data import bundle as bundle_module
from robot_rl.data.bundle import Bundle, FolderPart
from robot_rl.policies.loading import load_vla
from tests.fakes import slider_bundle


@pytest.fixture
def saved(tmp_path):
    slider_bundle().save(tmp_path)
    return tmp_path


def versions(bundle):
    return {name: part.version for name, part in bundle.parts.items()}


def test_saving_again_replaces_the_weights_and_leaves_other_files(saved):
    (saved / "mine.safetensors").write_bytes(b"keep")
    other = slider_bundle()
    other.save(saved)
    loaded = Bundle.load(saved)
    assert (loaded.spec, versions(loaded)) == (other.spec, versions(other))
    assert len(list(saved.glob("*.safetensors"))) == 3


def test_a_save_that_is_cut_short_leaves_the_old_bundle_whole(saved, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    before = versions(Bundle.load(saved))
    monkeypatch.setattr(bundle_module, "write_json", die)
    with pytest.raises(KeyboardInterrupt):
        slider_bundle().save(saved)
    assert versions(Bundle.load(saved)) == before


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(format=2, robot=None), "format version 2"),
        (lambda m: m["robot"]["state"][0].pop("low"), "`low`"),
        (lambda m: m["parts"]["vla"].update(file="../elsewhere.safetensors"), "file"),
        (lambda m: m["parts"]["vla"].update(kind="os.system"), "where a 'compact_vla' is needed"),
        (lambda m: m["parts"].pop("encoder"), "has no encoder"),
        (lambda m: m["parts"]["vla"]["config"].update(chunk=3), "does not fit"),
    ],
)
def test_a_bad_manifest_is_refused_by_name(saved, edit, message):
    manifest = json.loads((saved / "bundle.json").read_text())
    edit(manifest)
    (saved / "bundle.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        load_vla(Bundle.load(saved))


@pytest.mark.parametrize("ending", [b"", b"bit rot!!"])
def test_a_damaged_weight_file_is_named(saved, ending):
    [path] = saved.glob("vla-*")
    path.write_bytes(path.read_bytes()[:-9] + ending)
    with pytest.raises(InputError, match=path.name):
        Bundle.load(saved)


def test_missing_statistics_and_non_finite_weights_are_named():
    bundle = slider_bundle()
    weights = bundle.parts["encoder"].weights
    mean = weights.pop("cameras.0.see.0.1.running_mean")
    with pytest.raises(InputError, match=r"lack 'cameras.0.see.0.1.running_mean'"):
        load_vla(bundle)
    weights["cameras.0.see.0.1.running_mean"] = mean * np.nan
    with pytest.raises(InputError, match="not finite"):
        load_vla(bundle)


def test_a_folder_part_is_copied_in_and_its_damage_is_named(tmp_path):
    (tmp_path / "theirs/.git").mkdir(parents=True)
    for name in ("model.safetensors", ".git/HEAD"):
        (tmp_path / "theirs" / name).write_text(name)
    Bundle(slider_bundle().spec, {"vla": FolderPart("other", {}, tmp_path / "theirs")}).save(tmp_path / "b")
    shutil.rmtree(tmp_path / "theirs")
    Bundle.load(tmp_path / "b").save(tmp_path / "b")
    part, _ = Bundle.load(tmp_path / "b").folder_part("vla", "other", dict)
    assert [path.name for path in part.folder.iterdir()] == ["model.safetensors"]
    (part.folder / "model.safetensors").write_text("cut")
    with pytest.raises(InputError, match="is damaged"):
        Bundle.load(tmp_path / "b").folder_part("vla", "other", dict)
