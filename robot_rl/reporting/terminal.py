"""Live progress on stderr: a bar on a terminal, and a line each tenth of the way in a log."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from robot_rl.core.types import Outcome
from robot_rl.reporting.figures import figures


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields a function to call with the count done so far and a status."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = TextColumn(f"{title:<17}"), BarColumn(16), MofNCompleteColumn(), TimeElapsedColumn()
    status = TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, status, console=console, disable=not console.is_terminal, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=total)

        def show(done: int, status: str) -> None:
            bar.update(task, completed=done, description=status)
            if not console.is_terminal and (done == total or done % max(1, total // 10) == 0):
                console.print(f"{title} {done}/{total} {status}".rstrip())

        yield show


def practice_status(outcomes: Sequence[Outcome], weights: int) -> str:
    now = figures(outcomes)
    parts = [
        f"tests passed {sum(now.tests)}/{len(now.tests)}" * bool(now.tests),
        f"unassisted {now.unassisted}, takeovers {now.takeovers}" * bool(now.episodes),
        f"{now.by_model} of {now.episodes} judged by the model" * bool(now.by_model),
        f"false dones {now.false_dones}, weights v{weights}",
    ]
    return ", ".join(filter(None, parts))
