import pytest

from robot_rl.core.errors import InputError
from robot_rl.data.spool import Spool, read_spool
from tests.waiting import until

FRAMES = [b"one", b"three", b"x" * 40]


@pytest.fixture
def path(tmp_path):
    spool = Spool(tmp_path / "a.spool")
    spool.append(b"delivered")
    spool.clear()
    for frame in FRAMES:
        spool.append(frame)
    spool.close()
    return spool.path


def test_a_spool_cut_anywhere_gives_its_whole_records(path):
    content, counts = path.read_bytes(), []
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        counts.append(len(frames := list(read_spool(path))))
        assert frames == FRAMES[: len(frames)]
    assert [counts.index(count) for count in (1, 2, 3)] == [19, 32, 80]


def test_a_changed_record_ends_it_and_a_later_format_is_refused(path):
    content = path.read_bytes()
    path.write_bytes(content.replace(b"three", b"thrEe"))
    assert list(read_spool(path)) == FRAMES[:1]
    path.write_bytes(b"RRLS\x02" + content[5:])
    with pytest.raises(InputError, match="format version 2"):
        list(read_spool(path))


def test_what_could_not_be_written_is_written_once_it_can(tmp_path):
    (folder := tmp_path / "spool").touch()
    spool = Spool(folder / "a.spool")
    spool.append(b"one")
    until(lambda: "cannot write the spool" in spool.trouble)
    folder.unlink()
    until(lambda: not spool.trouble)
    spool.close()
    assert list(read_spool(spool.path)) == [b"one"]
