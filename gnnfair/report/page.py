"""A report: findings, then sections of sentences, figures and tables, as one HTML file that opens offline."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from html import escape
from itertools import accumulate, count, groupby, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from gnnfair.report.style import for_pages, letters, svg
from gnnfair.report.tables import Sentence, Table, text

if TYPE_CHECKING:
    from jinja2 import Template
    from matplotlib.figure import Figure

SIGNATURE = '<meta name="generator" content="gnnfair">'
"""Near the start of every page."""
_TONES = {"bold": "heading", "dim": "note", "yellow": "caution", "bold red": "alarm"}
# In letters of a printed table, and for the widest of the usual fonts: A4 between its margins, and a gap.
_PRINTED_WIDTH, _COLUMN_GAP = 98, 1.5
_SMALL_TYPE = 7 / 8  # as in page.css
_LONGEST_WORD, _LONGEST_LINE = 18, 32


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    """Its key in `Page.figures`."""
    draw: "Callable[[], Figure]"
    """Called only when the figure is wanted."""
    caption: str = ""


Block = str | Sentence | Table | Plot


class Section:
    """Blocks under a title. Plots that follow each other stand side by side, where there is room."""

    def __init__(self, title: str, blocks: Iterable[Block] = ()) -> None:
        self.title = text(title).plain
        self.blocks = [text(block) if isinstance(block, str) else block for block in blocks]


class Page:
    def __init__(
        self,
        title: str,
        findings: Iterable[str | Sentence],
        sections: Iterable[Section],
        *,
        subtitle: str = "",
    ) -> None:
        self.title, self.subtitle = text(title).plain, text(subtitle).plain
        self.findings = [text(words) if isinstance(words, str) else words for words in findings]
        self.sections = [section for section in sections if section.blocks]

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        """These are the caller's to change, and follow the caller's matplotlib settings."""
        return {plot.name: plot.draw() for plot in self._plots()}

    def html(self, *, links: bool = True) -> str:
        with for_pages():
            return _template().render(
                page=self, links=links, runs_of=_runs_of, svg=svg, tones=_TONES, layout_of=_Layout
            )

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart. A link in it would load the notebook.
        look = "width: 100%; height: 44rem; border: 1px solid #d8dee4; resize: vertical"
        content = escape(self.html(links=False))
        return f'<iframe title="{escape(self.title)}" style="{look}" srcdoc="{content}"></iframe>'

    def __repr__(self) -> str:
        return "\n".join([self.title, *(sentence.plain.strip() for sentence in self.findings)])

    def _plots(self) -> Iterator[Plot]:
        return (block for section in self.sections for block in section.blocks if isinstance(block, Plot))


def _runs_of(blocks: list[Block]) -> list[tuple[str, list[Block]]]:
    return [(kind, list(run)) for kind, run in groupby(blocks, key=lambda block: type(block).__name__)]


class _Layout:
    """How a table is set on a narrow screen and on paper, where a page has no script to measure it."""

    def __init__(self, table: Table) -> None:
        self.table, self.columns = table, range(len(table.headers))
        self.n_names = self._count_names()
        self.widths = [self._width(column) for column in self.columns]
        # Smaller type reads better than a second table for the last column or two.
        self.is_small = _PRINTED_WIDTH < sum(self.widths) <= _PRINTED_WIDTH / _SMALL_TYPE

    def _count_names(self) -> int:
        """Return how many of the first columns tell the rows apart: those of words, and at most one more."""
        rows, n_words = self.table.rows, len(list(takewhile(self.table.words.__contains__, count())))
        enough = (n for n in range(1, n_words + 2) if len({tuple(row[:n]) for row in rows}) == len(rows))
        return next(enough, n_words or 1)

    def classes(self, column: int, cell: str) -> str:
        """Only words wrap, and only a word too long for any column may break, so no number is cut."""
        wraps = column in self.table.words or letters(cell) > _LONGEST_LINE
        kinds = {
            "words": wraps,
            "long": any(letters(word) > _LONGEST_WORD for word in cell.split()),
            "name": column < self.n_names,
        }
        return " ".join(kind for kind, holds in kinds.items() if holds)

    @cached_property
    def printed_parts(self) -> list[list[int]]:
        """The columns, in as many tables as it takes to fit the paper. Each starts with the rows' names."""
        if self.is_small:
            return [list(self.columns)]
        widths, names = self.widths, list(self.columns[: self.n_names])
        headers, parts = self.table.headers, [names.copy()]
        # A header that repeats, or names an interval, means nothing without the column before it.
        starts = list(accumulate(headers.count(one) == 1 and "interval" not in one for one in headers))
        for _, found in groupby(self.columns[self.n_names :], starts.__getitem__):
            related = list(found)
            fits = sum(widths[one] for one in (*names, *related)) <= _PRINTED_WIDTH
            for columns in [related] if fits else [[one] for one in related]:
                if parts[-1] != names and sum(widths[one] for one in parts[-1] + columns) > _PRINTED_WIDTH:
                    parts.append(names.copy())
                parts[-1] += columns
        return parts

    def _width(self, column: int) -> float:
        """Return the least that the column takes, with its words wrapped."""

        def wrapped(cell: str) -> float:
            return min(_LONGEST_WORD, max(map(letters, cell.split()), default=0))

        cells = {row[column] for row in self.table.rows}
        widths = [
            max(wrapped(cell), min(letters(cell), _LONGEST_WORD) / 1.5)
            if "words" in self.classes(column, cell)
            else letters(cell) - sum(map(cell.count, " .,")) / 2
            for cell in cells
        ]
        return max([1.1 * wrapped(self.table.headers[column]), *widths]) + _COLUMN_GAP  # a header is bold


@cache
def _template() -> "Template":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    return Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")
