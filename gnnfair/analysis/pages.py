"""Where a report goes. It replaces an earlier report, and never any other file."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from gnnfair.errors import require

if TYPE_CHECKING:
    from gnnfair.report.page import Page

Out = str | os.PathLike[str] | None
REPORT = "report.html"
_HEAD_BYTES = 1024
log = logging.getLogger(__name__)


def file_named(out: str | os.PathLike[str]) -> Path:
    path = Path(out).expanduser()
    return path if path.suffix.lower() in (".html", ".htm") and not path.is_dir() else path / REPORT


def page_file(out: Out, *, of_run: Path | None = None) -> Path | None:
    """Check `out` before the work is done. Only a run's own page may take the place of its report.html."""
    if out is None:
        return None
    file, named = file_named(out), Path(out).expanduser()
    require(
        file == named or named.is_dir() or not (named.exists() or named.suffix[1:].isalpha()),
        f"A report is an HTML page, so --out must end in .html or name a folder, not {out}.",
    )
    if of_run is not None and file.resolve() == (of_run / REPORT).resolve():
        return file
    if file.name == REPORT:
        require(
            not any((file.parent / record).exists() for record in ("run.json", "study.json", "front.csv")),
            f"{file} is the report of what is in {file.parent}. Give --out another name, ending in .html.",
        )
    if file.exists():
        from gnnfair.report.page import SIGNATURE

        with file.open("rb") as opened:
            is_ours = SIGNATURE.encode() in opened.read(_HEAD_BYTES)
        require(is_ours, f"{file} exists, and is not a report that gnnfair wrote. Choose another --out.")
        log.info("The earlier report in %s will be replaced.", file)
    return file


def save_page(page: "Page", file: Path) -> None:
    from gnnfair.runs.directory import replace_text

    content = page.html()
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_text(file, content)
