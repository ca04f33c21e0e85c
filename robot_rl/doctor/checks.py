"""What `doctor` reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from robot_rl.core.errors import InputError, LinkError

Status = Literal["ok", "warning", "failed", "skipped"]
type Finding = tuple[Status, str]


@dataclass(frozen=True)
class Check:
    """One line of `doctor`'s report: what was examined, how it went and why."""

    name: str
    status: Status
    detail: str


@dataclass(frozen=True)
class Diagnosis:
    """The result of `doctor`: every check that it made, and whether a run can go ahead."""

    ok: bool
    """No check failed."""
    checks: list[Check]


class Skipped(Exception):
    """A check has nothing to work on, and says why."""


class Checklist:
    """Collects the results of checks, so that one that raises does not stop the others."""

    def __init__(self) -> None:
        self.checks: list[Check] = []

    def add(self, name: str, status: Status, detail: str) -> None:
        self.checks.append(Check(name, status, " ".join(detail.split())))

    @contextmanager
    def guard(self, name: str) -> Iterator[None]:
        """Whatever goes wrong inside is the result of the check `name`, and of no other."""
        try:
            yield
        except Skipped as reason:
            self.add(name, "skipped", str(reason))
        except (InputError, LinkError) as error:
            self.add(name, "failed", str(error))
        except Exception as error:  # A user's driver may raise anything.
            self.add(name, "failed", f"{type(error).__name__}: {error}")


def need[T](value: T | None, otherwise: str) -> T:
    if value is None:
        raise Skipped(otherwise)
    return value
