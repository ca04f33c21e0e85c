"""Errors whose message is meant for the person at the terminal."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A recipe, flag, file or peer is wrong. The command prints the message and exits 2."""


class LinkError(RuntimeError):
    """Another process died or fell silent. The command prints the message and exits 1."""


class Stopped(KeyboardInterrupt):
    """The operator pressed stop before the job had anything to report."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, pointing at the nearest one that is."""
    nearest = difflib.get_close_matches(name, list(choices), n=1, cutoff=0.0)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else "; none is accepted here"
    return InputError(f"unknown {what} {name!r}{hint}")


@contextmanager
def needs_lerobot(job: str) -> Iterator[None]:
    """Around imports of the `lerobot` extra."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{job} needs LeRobot ({error}); in a checkout, run: pip install -c constraints.txt '.[lerobot]'"
        ) from error
