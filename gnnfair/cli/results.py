"""Printing a result. rich is imported only where it is used, which JSON is spared."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from gnnfair.analysis.options import Out
from gnnfair.analysis.pages import file_named
from gnnfair.cli.output import print_error
from gnnfair.runs.store import to_json


def print_json(content: Any) -> None:
    sys.stdout.write(to_json(content))


def print_summary(*parts: Any) -> None:
    from rich.console import Console

    console = Console()
    for part in parts:
        console.print(part)


def print_saved_report(out: Out) -> None:
    if out is not None:
        print_error(f"Saved the report in {file_named(out)}")


def waiting(words: str) -> AbstractContextManager[Any]:
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(words)
