import sqlite3
from contextlib import closing

import pytest

from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome
from robot_rl.data.store import EpisodeStore
from tests.fakes import make_tick


def test_what_is_added_is_there_for_another_reader_at_once_and_only_once(tmp_path):
    ticks = [make_tick(i, episode=4, actor="'; DROP TABLE ticks; --") for i in range(3)]
    outcome = Outcome(ticks[0].actor, 4, False, 2, 0, True, None)
    with closing(EpisodeStore(tmp_path / "s")) as writer, closing(EpisodeStore(tmp_path / "s")) as reader:
        assert [writer.add_tick(tick) for tick in [*ticks, ticks[1]]] == [True, True, True, False]
        assert [writer.add_outcome(outcome) for _ in range(2)] == [True, False]
        writer.set_labels([(outcome.actor, 4, 0, 0.25, False, 1), (outcome.actor, 4, 1, 0.5, False, 1)])
        writer.set_labels([(outcome.actor, 4, 1, 0.75, True, 2)])
        assert (list(reader.ticks()), reader.outcomes()) == (ticks, [outcome])
        assert reader.progress(outcome.actor, 4) == [0.25, 0.75]
        assert (reader.next_episode(outcome.actor), reader.next_episode("other")) == (5, 0)


def test_a_later_format_is_refused(tmp_path):
    EpisodeStore(tmp_path / "s").close()
    with closing(sqlite3.connect(tmp_path / "s")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="format version 3"):
        EpisodeStore(tmp_path / "s")


def test_another_kind_of_file_is_refused_and_left_alone(tmp_path):
    (tmp_path / "s").write_text("notes " * 100)
    with pytest.raises(InputError, match="not an episode store"):
        EpisodeStore(tmp_path / "s")
    assert (tmp_path / "s").read_text() == "notes " * 100


def test_two_that_open_a_new_store_at_once_both_get_it(tmp_path, monkeypatch):
    path, connect = tmp_path / "episodes.sqlite", sqlite3.connect

    class Overtaken(sqlite3.Connection):
        def executescript(self, script):
            monkeypatch.setattr(sqlite3, "connect", connect)
            EpisodeStore(path).close()
            return super().executescript(script)

    monkeypatch.setattr(sqlite3, "connect", lambda path: connect(path, factory=Overtaken))
    store = EpisodeStore(path)
    assert store.outcomes() == []
    store.close()
