import gc
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera
from robot_rl.core.types import Outcome
from robot_rl.data.compression import EpisodeVideos, compress, compressing
from robot_rl.data.frame_reader import FrameReader
from robot_rl.data.frames import encode_frames
from robot_rl.data.pictures import PictureCache
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from tests.fakes import SPEC, make_tick
from tests.waiting import until

MIXED = replace(SPEC, cameras=(Camera("eye", 16, 16), Camera("large", 200, 150), Camera("odd", 201, 151)))
NOISE = np.random.default_rng(0).integers(0, 4, (151, 201, 3), np.uint8)


def scene(index):
    return {c.name: NOISE[: c.height, : c.width] + np.uint8([6 * index, 100, 20]) for c in MIXED.cameras}


def fill(path, episode, length, ended=True):
    ticks = [make_tick(i, episode=episode, frames=encode_frames(scene(i))) for i in range(length)]
    ticks[-1] = replace(ticks[-1], truncated=ended)
    with closing(EpisodeStore(path)) as store:
        store.add_tick(*ticks)
        if ended:
            store.add_outcome(Outcome("robot", episode, False, length - 1, 0, False, True))
    return ticks


def stored(path, episode):
    with closing(EpisodeStore(path)) as store:
        return list(store.episode("robot", episode))


def shows(path, tick):
    images = FrameReader(path).images(MIXED, tick)
    return all(np.abs(images[k].astype(int) - v).mean() < 2.5 for k, v in scene(tick.index).items())


@pytest.fixture
def path(tmp_path):
    with closing(EpisodeStore(path := RunFolder(tmp_path).store)) as store:
        store.allow_video()
    return path


def test_large_frames_become_video_and_every_tick_keeps_its_own(path):
    before, size = fill(path, 0, 40), path.stat().st_size
    compress(path, MIXED, lambda _: None)
    after, reader = stored(path, 0), FrameReader(path)
    assert after == [before[0], *(replace(t, frames={"eye": t.frames["eye"]}) for t in before[1:])]
    assert path.stat().st_size < size
    for index in (39, 1, 2, 2, 31, 32, 0, 17):
        assert reader.images(MIXED, after[index])["odd"][..., 0].mean() == pytest.approx(
            6 * index + 1.5, abs=2
        )
    assert shows(path, after[20]) and reader.jpegs(after[5]).keys() == {"eye", "large", "odd"}


def test_a_running_episode_is_compressed_in_whole_segments_and_older_episodes_not_at_all(tmp_path):
    older = fill(path := tmp_path / "s", 0, 3)
    with compressing(path, MIXED):
        fill(path, 1, 40, ended=False)
        until(lambda: "large" not in stored(path, 1)[1].frames)
    assert [tick.index for tick in stored(path, 1) if "large" in tick.frames] == [0, *range(32, 40)]
    assert stored(path, 0) == older


def test_a_failure_halfway_through_the_exchange_loses_no_frame(path):
    before = fill(path, 0, 5)
    with closing(sqlite3.connect(path)) as db:
        db.execute(
            "CREATE TRIGGER t BEFORE UPDATE ON ticks WHEN NEW.tick = 3 BEGIN SELECT RAISE(FAIL, 'no'); END"
        )
        compress(path, MIXED, lambda _: None)
        assert stored(path, 0) == before and not db.execute("SELECT * FROM videos").fetchall()
        db.execute("DROP TRIGGER t")
    compress(path, MIXED, lambda _: None)
    assert all(shows(path, tick) for tick in stored(path, 0)) and stored(path, 0) != before


@pytest.mark.parametrize("damage", ["substr(content, 1, 300)", "x'00'"])
def test_a_damaged_video_is_named(path, damage):
    fill(path, 0, 3)
    compress(path, MIXED, lambda _: None)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"UPDATE videos SET content = {damage}")
    with pytest.raises(InputError, match="video"):
        shows(path, stored(path, 0)[2])


def test_pictures_wait_for_a_full_disk_and_a_whole_file_spares_the_decoding(path):
    ticks, run = fill(path, 0, 4), RunFolder(path.parent)
    cache = PictureCache(run, MIXED, 16)
    run.pictures.touch()  # No file can be made in it.
    file = cache.open(ticks[0])
    taken = [cache.take(file, tick) for tick in ticks[:2]]
    assert (file[1] == taken[1]).all()
    run.pictures.unlink()
    taken.append(cache.take(file, ticks[2]))
    assert cache.open(ticks[0]).cached == 0
    taken.append(cache.take(file, ticks[3]))
    again = cache.open(ticks[0])
    assert (again[np.arange(4)] == taken).all() and cache.open(replace(ticks[0], episode=1)).cached == 0
    assert (cache.take(again, replace(ticks[2], frames={})) == taken[2]).all()
    assert (len(again), again.cached) == (3, 4), "a crash may keep the last tick from the store"


def test_a_video_that_is_dropped_unfinished_does_no_harm():
    for length in (20, 31):
        videos = EpisodeVideos(MIXED)
        for index in range(length):
            videos.add(scene(index))
        gc.collect()
    assert [(video.first, video.length) for video in videos.finish()] == [(0, 31)] * 2
