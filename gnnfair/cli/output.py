"""Notes, errors and progress. They go to standard error, which leaves standard output to the result."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gnnfair.training.loop import Epoch


def complain(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def notes_on_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("gnnfair"), _Notes()
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


class _Notes(logging.Handler):
    """Looks standard error up each time, since the progress display swaps it."""

    def emit(self, record: logging.LogRecord) -> None:
        complain(f"note: {record.getMessage()}")


@contextmanager
def epoch_progress() -> "Iterator[Callable[[Epoch], None]]":
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    ) as progress:
        line = progress.add_task("loading (a model's first run also compiles its kernels)", total=None)

        def show(epoch: "Epoch") -> None:
            losses = f"loss {epoch.train_loss:.3f}, validation loss {epoch.val_loss:.3f}"
            progress.update(
                line, description=f"epoch {epoch.epoch}: {losses}, accuracy {epoch.val_accuracy:.3f}"
            )

        yield show
