"""`gnnfair prepare`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App

from gnnfair.cli.flags import Switch, flattened
from gnnfair.cli.output import file_progress, print_error
from gnnfair.cli.results import print_json, print_summary
from gnnfair.data_process.recipes.options import ClickOptions, JDOptions, TableOptions
from gnnfair.errors import require
from gnnfair.runs.store import claim

prepare = App(name="prepare", help="Build a graph from raw logs or from your own tables.")


@dataclass(frozen=True, kw_only=True)
class Output:
    out: Path
    """The folder to write. If it holds this same graph, nothing is built again."""
    overwrite: Switch = False
    """Replace a prepared graph that is there."""
    json: Switch = False
    """Print the steps and counts as JSON."""


@dataclass(frozen=True, kw_only=True)
class Tables:
    users: Path
    """A row a user, with the labels and sensitive columns."""
    items: Path | None = None
    """A row an item. Without it, the items are those in --clicks."""
    clicks: Path | None = None
    """A row for each time that a user acted on an item."""
    orders: Path | None = None
    """A second such table, which RHGN reads as another relation."""
    edges: Path | None = None
    """A row a link between two users."""


Out = Annotated[Output, flattened("Output", 2)]


@prepare.command
def alibaba(
    raw: Path, /, *, output: Out, options: Annotated[ClickOptions | None, flattened("Recipe", 3)] = None
) -> None:
    """Alibaba's ad clicks.

    Parameters
    ----------
    raw
        The folder or archive of user_profile.csv, ad_feature.csv and raw_sample.csv, compressed or not.
    """
    _run("alibaba", raw, output, options)


@prepare.command
def jd(
    raw: Path, /, *, output: Out, options: Annotated[JDOptions | None, flattened("Recipe", 3)] = None
) -> None:
    """JD's clicks and orders.

    Parameters
    ----------
    raw
        The folder or archive of user, item_info, user_click and user_order, compressed or not.
    """
    _run("jd", raw, output, options)


@prepare.command
def tables(
    *,
    files: Annotated[Tables, flattened("Tables: CSV, TSV, Parquet or xlsx", 1)],
    output: Out,
    options: Annotated[TableOptions | None, flattened("Recipe", 3)] = None,
) -> None:
    """Your own users, with clicks on items, links between them, or both."""
    _run("tables", None, output, files, options)


@prepare.command
def synthetic_logs(
    layout: Literal["alibaba", "jd"], /, *, out: Path, scale: float = 0.01, seed: int = 0
) -> None:
    """Write made-up raw files in a publisher's layout, to try the other commands on.

    Parameters
    ----------
    layout
        Whose files to imitate.
    out
        The folder to write.
    scale
        The share of the published numbers of rows.
    seed
        Sets every draw.
    """
    from gnnfair.data_process import synthetic_logs

    require(seed >= 0, f"--seed must be at least 0, not {seed}.")
    write = synthetic_logs.write_jd if layout == "jd" else synthetic_logs.write_alibaba
    with claim(out) as place:
        place.publish(lambda folder: write(folder, scale=scale, seed=seed))
    print_error(f"Wrote synthetic {layout} files to {out}")


def _run(recipe: Literal["alibaba", "jd", "tables"], raw: Path | None, output: Output, *parts: Any) -> None:
    from gnnfair import preparation

    options = {name: value for part in parts if part is not None for name, value in asdict(part).items()}
    with redirect_stdout(sys.stderr), file_progress():
        result = preparation.prepare(recipe, raw, out=output.out, overwrite=output.overwrite, **options)

    from gnnfair.report.data import preparation_summary

    if output.json:
        print_json(result.summary())
    else:
        print_summary(preparation_summary(result))
    print_error(f"The graph is in {output.out}. Next: gnnfair describe {output.out}")
