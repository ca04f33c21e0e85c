import tracemalloc
from contextlib import closing

import av
import numpy as np
import pytest

from robot_rl.core.errors import InputError
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.reporting.progress_video import Curve, write_progress_video
from robot_rl.reporting.report import write_report
from robot_rl.reporting.video import Clip, FrameFile, write_video
from tests.fakes import images


def test_a_run_with_no_episodes_has_a_report_and_its_text_stays_text(tmp_path):
    run = RunFolder(tmp_path / "<img src=x>")
    run.root.mkdir()
    with closing(EpisodeStore(run.store)):
        run.recipe.write_text('name = "</pre><script>alert(1)</script>"')
        page = write_report(run).read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<img src=x>" not in page


def test_a_folder_that_is_no_run_is_refused_and_left_alone(tmp_path):
    with pytest.raises(InputError, match="not a run"):
        write_report(RunFolder(tmp_path))
    assert not list(tmp_path.iterdir())


def test_clips_play_side_by_side_and_end_on_their_result(tmp_path):
    write_video(
        tmp_path / "v.mp4",
        [Clip([images(128)] * 3, True, ""), Clip([images(128)] * 8, False, "")],
        rate_hz=10,
    )
    with av.open(str(tmp_path / "v.mp4")) as container:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(video=0)]
    assert (len(frames), frames[0].shape) == (18, (16, 32, 3))
    redness = [[(frame[4, x, 0] - frame[4, x, 1]) for x in (4, 20)] for frame in (frames[0], frames[-1])]
    assert redness[0] == pytest.approx([0, 0], abs=15)
    assert redness[1][0] < -30 < 30 < redness[1][1]


def large_frames(count):
    for tick in range(count):
        yield {"front": np.full((480, 640, 3), 6 * tick, np.uint8), "wrist": np.zeros((96, 128, 3), np.uint8)}


def test_large_frames_pass_into_videos_without_staying_in_memory(tmp_path):
    count, frames = 40, FrameFile()
    write_progress_video(tmp_path / "p.mp4", [Curve("imports", large_frames(1), [0.0], [0.0])])
    tracemalloc.start()
    try:
        for cameras in large_frames(count):
            frames.append(cameras)
        write_video(tmp_path / "v.mp4", [Clip(frames, True, "")], rate_hz=1)
        ramp = np.linspace(0, 1, count).tolist()
        write_progress_video(tmp_path / "p.mp4", [Curve("long", large_frames(count), ramp, ramp)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * 480 * 640 * 3
    with av.open(str(tmp_path / "v.mp4")) as container:
        shown = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert shown[0].shape == (240 + 96, 320, 3)
    assert [int(picture[100, 200, 0]) for picture in shown[:count]] == pytest.approx(range(0, 240, 6), abs=4)
