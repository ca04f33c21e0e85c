"""How a command's result reaches the page. The command knows it only after its job has closed the robot."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Result:
    """What the page is left showing: the terminal's last words, and a run's report."""

    text: str = ""
    failed: bool = False
    report: Path | None = None
    console: ExitStack = field(default_factory=ExitStack)
    """Closes a console whose job has ended."""

    @contextmanager
    def awaited(self) -> Iterator["Result"]:
        """An error becomes the result. The console closes at the end."""
        with self.console:
            try:
                yield self
            except KeyboardInterrupt:
                self.text = self.text or "The job was stopped before it had a result."
                raise
            except Exception as error:
                self.text, self.failed = str(error) or type(error).__name__, True
                raise


_command: ContextVar[Result | None] = ContextVar("command", default=None)


@contextmanager
def showing_result() -> Iterator[None]:
    """Around a command. Its console stays open after the job, until this ends."""
    with Result().awaited() as result:
        token = _command.set(result)
        try:
            yield
        finally:
            _command.reset(token)


def post_result(text: str, report: str | None = None) -> None:
    if result := _command.get():
        result.text, result.report = text, Path(report) if report else None


@contextmanager
def coming_result() -> Iterator[Result]:
    """Around a console: its command's result or, in a Python program, one that ends with the console."""
    if result := _command.get():
        result.console.close()  # An earlier job's may hold the port.
        yield result
    else:
        with Result().awaited() as own:
            yield own
