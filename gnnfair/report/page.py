"""A report: findings, then sections of sentences, figures and tables, as one HTML file that opens offline."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from html import escape
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from gnnfair.report.style import for_pages, svg
from gnnfair.report.tables import Sentence, Table, text

if TYPE_CHECKING:
    from jinja2 import Template
    from matplotlib.figure import Figure

SIGNATURE = '<meta name="generator" content="gnnfair">'
"""Near the start of every page."""
_TONES = {"bold": "heading", "dim": "note", "yellow": "caution", "bold red": "alarm"}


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
            return _template().render(page=self, links=links, runs_of=_runs_of, svg=svg, tones=_TONES)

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
