"""Printing an audit or a scan. rich is imported only where it is used, which JSON is spared."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnfair.analysis.pages import file_named
from gnnfair.cli.output import complain
from gnnfair.fairness import Scan
from gnnfair.runs.record import to_json

if TYPE_CHECKING:
    from gnnfair.analysis.auditing import Audits


def show(result: "Audits | Scan", *, as_json: bool, out: Path | None) -> None:
    _print(result, as_json)
    if out is not None:
        complain(f"Saved the report in {file_named(out)}")


def _print(result: "Audits | Scan", as_json: bool) -> None:
    if as_json:
        sys.stdout.write(to_json(result.to_dict()))
        if not isinstance(result, Scan) and any(one.collapsed for one in result.by_attribute.values()):
            complain("note: The model has collapsed: it gives nearly everyone one answer.")
        return
    from rich.console import Console

    from gnnfair import report

    if isinstance(result, Scan):
        Console().print(report.scan_summary(result))
    else:
        Console().print(report.audit_summary(result.title, result.by_attribute, result.conditional))


def waiting(words: str) -> AbstractContextManager[Any]:
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(words)
