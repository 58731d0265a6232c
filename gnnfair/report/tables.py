"""Tables and sentences in which users' text is never read as markup or as terminal codes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

MAX_ROWS = 40
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def text(words: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda found: repr(found[0])[1:-1], words), style)


def table(headers: list[str], rows: Iterable[list[Any]], words: tuple[int, ...] = (0,)) -> Table:
    """The columns at `words` are set to the left, and give way where the terminal is narrow."""
    made = Table(box=box.SIMPLE_HEAD, collapse_padding=True, padding=(0, 0, 0, 1), pad_edge=False)
    for position, header in enumerate(headers):
        made.add_column(text(header), justify="left" if position in words else "right", overflow="fold")
    for row in rows:
        made.add_row(*(text(cell(value)) for value in row))
    return made


def rest(n_rows: int, what: str) -> Iterator[RenderableType]:
    if n_rows > MAX_ROWS:
        yield text(f"These are the {MAX_ROWS} largest of {n_rows:,} {what}. The JSON has them all.\n")


def legend(names: Mapping[str, Mapping[str, str]]) -> Iterator[RenderableType]:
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
