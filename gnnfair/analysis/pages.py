"""Where a report goes. It replaces an earlier report, and never any other file."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gnnfair.analysis.options import Out
from gnnfair.errors import require
from gnnfair.runs.store import claim_file

if TYPE_CHECKING:
    from gnnfair.report.page import Page

REPORT = "report.html"
_HEAD_BYTES = 1024
log = logging.getLogger(__name__)


def file_named(out: str | os.PathLike[str]) -> Path:
    path = Path(out).expanduser()
    return path if path.suffix.lower() in (".html", ".htm") and not path.is_dir() else path / REPORT


@contextmanager
def page_place(out: Out, *, of_run: Path | None = None) -> "Iterator[Callable[[Callable[[], Page]], None]]":
    """Hold `out` while the work is done, and yield what makes a page and saves it there, if anywhere.

    Only a run's own page may take the place of its report.html.
    """
    if out is None:
        yield lambda _: None
        return
    file, named = file_named(out), Path(out).expanduser()
    require(
        file == named or named.is_dir() or not (named.exists() or named.suffix[1:].isalpha()),
        f"A report is an HTML page, so --out must end in .html or name a folder, not {out}."
        + " An audit writes its table to --csv." * (named.suffix.lower() == ".csv"),
    )
    if of_run is None or file.resolve() != (of_run / REPORT).resolve():
        _require_replaceable(file)
    with claim_file(file, replaces=True) as place:
        yield lambda page: place.publish(lambda draft: draft.write_text(page().html(), encoding="utf-8"))


def _require_replaceable(file: Path) -> None:
    from gnnfair.report.page import SIGNATURE  # loads rich

    if file.name == REPORT:
        require(
            not any((file.parent / record).exists() for record in ("run.json", "study.json", "front.csv")),
            f"{file} is the report of what is in {file.parent}. Give --out another name, ending in .html.",
        )
    if file.exists():
        with file.open("rb") as opened:
            is_ours = SIGNATURE.encode() in opened.read(_HEAD_BYTES)
        require(is_ours, f"{file} exists, and is not a report that gnnfair wrote. Choose another --out.")
        log.info("The earlier report in %s will be replaced.", file)
