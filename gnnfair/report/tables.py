"""Tables and sentences, for the terminal and the page. Users' text is never read as markup or as codes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

if TYPE_CHECKING:
    import rich.table
    import rich.text

MAX_ROWS = 40
# The last few reverse the text around them, or may not stand in XML.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Sentence:
    plain: str
    style: str = ""
    """A style of rich's. The page knows bold (a heading), dim (a note), yellow and bold red (warnings)."""
    lead: int = 0
    """How many of the first letters sum it up, and are bold."""

    def __rich__(self) -> "rich.text.Text":
        from rich.text import Text

        made = Text(self.plain, self.style)
        made.stylize("bold", 0, self.lead)
        return made


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[str]]
    words: tuple[int, ...] = (0,)

    def __rich__(self) -> "rich.table.Table":
        from rich import box, table

        made = table.Table(box=box.SIMPLE_HEAD, collapse_padding=True, padding=(0, 0, 0, 1), pad_edge=False)
        for position, header in enumerate(self.headers):
            side: Literal["left", "right"] = "left" if position in self.words else "right"
            made.add_column(Sentence(header).__rich__(), justify=side, overflow="fold")
        for row in self.rows:
            made.add_row(*(Sentence(words).__rich__() for words in row))
        return made


Printed = Sentence | Table


def printable(words: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], words)


def text(words: str, style: str = "") -> Sentence:
    return Sentence(printable(words), style)


def finding(lead: str, details: str = "") -> Sentence:
    return Sentence(printable(f"{lead} {details}".strip()), lead=len(printable(lead)))


def table(headers: list[str], rows: Iterable[list[Any]], words: tuple[int, ...] = (0,)) -> Table:
    """The columns at `words` are set to the left, and give way where there is little room."""
    cells = [[printable(cell(value)) for value in row] for row in rows]
    return Table(list(map(printable, headers)), cells, words)


def largest_rows(frame: pd.DataFrame, size: str, limit: int = MAX_ROWS) -> pd.DataFrame:
    return frame if len(frame) <= limit else frame.nlargest(limit, size)


def rest(n_rows: int, what: str, limit: int = MAX_ROWS) -> Iterator[Sentence]:
    if n_rows > limit:
        yield text(f"These are the {limit} largest of {n_rows:,} {what}. The JSON has them all.\n")


def legend(names: Mapping[str, Mapping[str, str]]) -> Iterator[Sentence]:
    for column, meanings in names.items():
        yield text(f"{column}: " + "; ".join(f"{code} is {meaning}" for code, meaning in meanings.items()))


def cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "undefined"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}"


def amount(value: float) -> str:
    """Write a count, or a sum of weights or scores."""
    return f"{value:,.0f}" if value == int(value) else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def interval(limits: tuple[float, float]) -> str:
    return "" if pd.isna(limits[0]) else "{:.3f} to {:.3f}".format(*limits)
