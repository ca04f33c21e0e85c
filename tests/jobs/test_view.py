import io
import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from rerun.chunk import RrdReader

from robot_rl.cli.main import main
from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera
from robot_rl.core.types import Outcome
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import encode_frames
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import RunEpisode, read_run
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.view import view
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import OutcomeReport, Poll, TickReport
from tests.fakes import SPEC, images, make_tick, slider_bundle
from tests.learner.fakes import join, play
from tests.waiting import until

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
CONTROLS = "hold", "policy", "human", "human", "policy", "hold"
BRIGHTNESS = 0, 30, 60, 120, 250, 250


def read(path):
    """Each component's values in the order of their ticks, by entity."""
    rows = {}
    for chunk in RrdReader(path).stream():
        columns = chunk.to_record_batch().to_pydict()
        for name in (name for name in columns if ":" in name):
            found = zip(columns.get("tick", [0]), columns[name], strict=True)
            entity = rows.setdefault(chunk.entity_path, {})
            entity.setdefault(name.split(":")[1], {}).update((tick, v[0]) for tick, v in found if v)
    return {e: {name: dict(sorted(v.items())) for name, v in own.items()} for e, own in rows.items()}


def curve(recording, entity):
    return list(recording[entity]["scalars"].values())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def practise(server, version):
    """The robot waits, the policy drives, a person helps, and the policy finishes."""
    for index, (control, brightness) in enumerate(zip(CONTROLS, BRIGHTNESS, strict=True)):
        waiting, drives = index == 0, control == "policy"
        tick = make_tick(
            index,
            brightness,
            episode=1,
            control=control,
            state=[0.1 * index, 0.0, 0.5],
            base=None if waiting else [0.1, 0.5],
            residual=[0.01 * index, 0.0] if drives else None,
            executed=[0.1 + 0.01 * index, 0.5] if drives else [-0.2, 0.5],
            truncated=index == 5,
            encoder_version=version,
        )
        server.respond(b"a", TickReport(tick))
    server.respond(b"a", OutcomeReport(Outcome("robot", 1, False, 5, 2, False, True)))


@pytest.mark.parametrize("fitted", [False, True])
def test_an_episode_has_what_was_stored_and_the_learners_own_q(fitted, tmp_path):
    (start := slider_bundle()).save(tmp_path / "start")
    changes = {"bundle": tmp_path / "start", "reward.class": "tests.learner.fakes:Brightness"}
    changes |= {"practice.demonstrations": 1, "practice.refit_every": 1, "practice.shaping": 0.7}
    changes |= {"encoder.fit": fitted, "encoder.pixels": 16, "encoder.steps": 3, "done.frames": 1}
    recipe = load_recipe("debug", changes | {"learner.warm_up_updates": 3, "learner.batch_size": 8})
    recipe = replace(recipe, done=replace(recipe.done, state={}))
    with open_learner(recipe, tmp_path / "run") as server:

        def idle():
            return not (server.work() or server.respond(b"a", Poll()).fitting)

        join(server, recipe)
        play(server, 0, [0, 40, 80, 120, 160, 250, 250, 250], True)
        until(idle)
        practise(server, start.parts["encoder"].version)
        until(idle)
        assert view(tmp_path / "run", out=tmp_path / "live").episodes[-1] == "robot/episode_000001"
    learner, before = server.learner, contents(tmp_path / "run")
    result = view(tmp_path / "run", ["1"], tmp_path / "out")
    assert contents(tmp_path / "run") == before
    assert result.updates == learner.updates > 0
    [seen] = map(read, result.files)

    rows = [learner.buffer.replay.peek(row) for row in learner.buffer.episodes["robot", 1].rows[1:]]
    stats = [(*learner.agent.q_stats(observed, action), progress) for observed, action, progress in rows]
    nan = float("nan")
    expected = {
        "/q": [nan, *(q + 0.7 * progress for q, _, progress in stats)],
        "/disagreement": [nan, *(spread for _, spread, _ in stats)],
        "/takeover": [0, 0, 1, 1, 0, 0],
        "/done": [0, 0, 0, 0, 1, 1],
        "/state/x": [0, 0.1, 0.2, 0.3, 0.4, 0.5],
        "/action/dx/base": [nan, 0.1, 0.1, 0.1, 0.1, 0.1],
        "/action/dx/residual": [nan, 0.01, nan, nan, 0.04, nan],
        "/action/dx/executed": [-0.2, 0.11, -0.2, -0.2, 0.14, -0.2],
    }
    for entity, values in expected.items():
        assert curve(seen, entity) == pytest.approx(values, abs=1e-3, nan_ok=True), entity
    assert curve(seen, "/progress") == pytest.approx([b / 255 for b in BRIGHTNESS], abs=0.01)
    frames = [np.mean(Image.open(io.BytesIO(bytes(b)))) for b in seen["/cameras/eye"]["blob"].values()]
    assert frames == pytest.approx(BRIGHTNESS, abs=3)
    assert seen["/control"]["state"] == {0: "hold", 1: "policy", 2: "human", 4: "policy", 5: "hold"}
    assert seen["/__properties"]["name"][0] == "1: success with help (robot)"


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


def test_a_released_run_opens_with_q_and_its_recording_without(released, tmp_path, capsys):
    before = contents(released)
    assert main(["view", str(released / "run"), "--episodes", "2", "--out", str(tmp_path / "run")]) == 0
    assert capsys.readouterr().out == f"Wrote 1 episode to {tmp_path / 'run'}, with Q as of update 112\n"
    seen = read(tmp_path / "run/robot-episode_000002.rrd")
    ticks = list(read_run(RunFolder(released / "run")).episodes[2].ticks())
    assert np.isfinite(curve(seen, "/q")).tolist() == [t.control != "hold" or t.last for t in ticks]
    assert len(seen["/cameras/wrist"]["blob"]) == len(ticks) == 31

    assert main(["view", str(released / "recording"), "--out", str(tmp_path / "shown"), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    [seen] = map(read, result["files"])
    assert result["updates"] is None and not {"/q", "/progress"} & seen.keys()
    assert curve(seen, "/takeover")[0] == 1
    assert contents(released) == before


def test_a_checkpoint_that_is_half_written_gives_way_to_the_one_before_and_stays(released, tmp_path):
    run = RunFolder(released / "run")
    shutil.copytree(run.checkpoint, run.previous, dirs_exist_ok=True)
    next(run.checkpoint.glob("learner-*")).write_bytes(b"half")
    before = contents(run.root)
    assert view(run.root, ["1"], tmp_path / "out").updates == 112
    assert contents(run.root) == before


def test_critics_that_have_made_no_update_give_no_q(released, tmp_path):
    shutil.rmtree(released / "run/checkpoint")
    result = view(released / "run", ["1"], tmp_path / "out")
    assert result.updates is None and {"/q", "/progress"} & read(result.files[0]).keys() == {"/progress"}


def recording(folder, keys, spec=SPEC, **fields):
    Bundle(spec, {}).save(RunFolder(folder).bundle)
    with closing(EpisodeStore(RunFolder(folder).store)) as store:
        for actor, episode in keys:
            store.add_tick(*(make_tick(i, actor=actor, episode=episode, **fields) for i in range(2)))
            store.add_outcome(Outcome(actor, episode, False, 1, 0, False, None))
    return folder


def test_episodes_are_chosen_by_number_range_and_actor_or_else_are_the_last(tmp_path):
    run = recording(tmp_path / "run", [("a", n) for n in range(10)] + [("b", 1)])
    cases = {
        "": [*(f"a{n}" for n in range(1, 10)), "b1"],
        "1": ["a1", "b1"],
        "8-20 b/1 a/episode_000008": ["a8", "a9", "b1"],
        "all": [*(f"a{n}" for n in range(10)), "b1"],
    }
    for number, (choices, names) in enumerate(cases.items()):
        chosen = view(run, choices.split(), tmp_path / str(number)).episodes
        assert [name[0] + name[-1] for name in chosen] == names
    for choice, message in {"10": "no episode 10", "c/1": "no episode c/1", "last": "takes a number"}.items():
        with pytest.raises(InputError, match=message):
            view(run, [choice], tmp_path / "refused")
    with pytest.raises(InputError, match="would be overwritten"):
        view(run, ["1"], tmp_path / "1")
    with pytest.raises(InputError, match="is a folder"):
        view(run, out=tmp_path / "one.rrd")
    assert not (tmp_path / "refused").exists()


def test_an_episode_that_breaks_off_is_named_and_leaves_no_file(tmp_path, monkeypatch):
    run, whole = recording(tmp_path / "run", [("a", 0), ("a", 1)]), RunEpisode.frames

    def frames(episode):
        yield from whole(episode, [0] if episode.index == 0 else None)
        if episode.index == 0:
            raise InputError("a/episode_000000: its video ends early")

    monkeypatch.setattr(RunEpisode, "frames", frames)
    assert view(run, out=tmp_path / "out").broken == {"a/episode_000000": "its video ends early"}
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a-episode_000001.rrd"]


def test_text_stays_text_and_names_stay_out_of_paths(tmp_path):
    text, spec = "# ![x](file:///x.png) <b>", replace(SPEC, cameras=(Camera("left/eye *", 16, 16),))
    frames = encode_frames({"left/eye *": images()["eye"]})
    run = recording(tmp_path / "run é", [("../up", 0)], spec, instruction=text, frames=frames)
    [file] = view(run, out=tmp_path / "out").files
    seen = read(file)
    assert Path(file).parent == tmp_path / "out"
    assert seen["/instruction"] == {"text": {0: text}, "media_type": {0: "text/plain"}}
    assert len(seen[camera := r"/cameras/left\/eye\ \*"]["blob"]) == 2
    reader = RrdReader(file)
    layout = [chunk.to_record_batch().to_pydict() for chunk in reader.stream(store=reader.blueprints()[0])]
    origins = {
        view["ViewBlueprint:space_origin"][0][0] for view in layout if "ViewBlueprint:space_origin" in view
    }
    assert {camera, "/action/dx", "/state/grip"} <= origins


def test_the_viewer_gets_whole_files_on_loopback_with_no_analytics(tmp_path, monkeypatch):
    run, calls = recording(tmp_path / "run", [("a", 0)]), []

    def viewer(command, env, **_):
        calls.append((command, env["CI"], curve(read(command[-1]), "/state/grip")))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", viewer)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "CI"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="no display"):
        view(run)
    monkeypatch.setenv("DISPLAY", "none")
    assert view(run).files == []
    [(command, ci, grip)] = calls
    assert ("--bind 127.0.0.1" in " ".join(command), ci, grip) == (True, "1", [0.5, 0.5])
    assert not Path(command[-1]).exists()


def test_without_rerun_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    with pytest.raises(InputError, match=r"\.\[rerun\]"):
        view(tmp_path, out=tmp_path / "out")
