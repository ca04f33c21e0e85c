"""surface.txt only grows. A line that has been released is never changed or taken out."""

from pathlib import Path

from tests.released.surface import surface

LISTED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_what_was_released_is_still_there():
    assert sorted(LISTED - surface()) == []


def test_nothing_becomes_public_by_accident():
    assert sorted(surface() - LISTED) == []
