"""Notes, errors and progress. They go to standard error, which leaves standard output to the result."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gnnfair.data_process.progress import reporting_to
from gnnfair.errors import warnings_to

if TYPE_CHECKING:
    from rich.progress import Progress

    from gnnfair.models.epoch import Epoch


def print_error(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def notes_on_stderr() -> Iterator[None]:
    """Print the library's warnings, and the progress that it logs."""
    log, handler = logging.getLogger("gnnfair"), _Notes()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings_to(_print_note):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _print_note(message: str) -> None:
    print_error(f"note: {message}")


class _Notes(logging.Handler):
    """Looks standard error up each time, since the progress display swaps it."""

    def emit(self, record: logging.LogRecord) -> None:
        _print_note(record.getMessage())


@contextmanager
def file_progress() -> "Iterator[Progress]":
    """Show a bar for each file while it is read or downloaded, if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (
        TimeElapsedColumn(),
        BarColumn(10),
        TaskProgressColumn(),
        TextColumn("{task.description}", markup=False),
    )
    lines: dict[str, TaskID] = {}
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    ) as progress:

        def show(name: str, done: int, total: int) -> None:
            if name not in lines:
                lines[name] = progress.add_task(name)
            progress.update(lines[name], completed=done, total=total, visible=done < total)

        with reporting_to(show):
            yield progress


@contextmanager
def epoch_progress() -> "Iterator[Callable[[Epoch], None]]":
    with file_progress() as progress:
        line = progress.add_task("loading (a first run also compiles kernels)", total=None)

        def show(epoch: "Epoch") -> None:
            losses = f"loss {epoch.train_loss:.3f}, validation {epoch.val_loss:.3f}"
            progress.update(
                line, description=f"epoch {epoch.epoch}: {losses}, accuracy {epoch.val_accuracy:.3f}"
            )

        yield show
