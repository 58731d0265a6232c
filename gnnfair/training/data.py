"""The `data` argument, in any of its forms."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.checked import flag, option_name
from gnnfair.config import names_of, require_known, take
from gnnfair.data_process.loading import load_graph
from gnnfair.data_process.named.loading import data_set_of
from gnnfair.data_process.objects import from_object
from gnnfair.data_process.options import Source
from gnnfair.data_process.prepared import Prepared
from gnnfair.errors import listing, require
from gnnfair.graph import Graph
from gnnfair.training.options import TaskOptions

Names = str | Sequence[str]
_TABLE_ENDINGS = {".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls"}
_GRAPH_ENDINGS = {".zip", ".tar", ".tgz", ".mat"}


def given_options(
    arguments: Mapping[str, Any], besides: Collection[str], rest: str = "settings"
) -> dict[str, Any]:
    """Return a public function's keywords that are not None, with those of its `**rest`."""
    named = {name: one for name, one in arguments.items() if one is not None and name not in besides}
    return named.pop(rest, {}) | named


def split_data(data: Any, options: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """Return the options, with a name or a path among them, and the object for data in memory."""
    options = {option_name(name): value for name, value in options.items()}
    if isinstance(data, str | os.PathLike):
        return options | {"data": os.fspath(data)}, None
    return options, data.graph if isinstance(data, Prepared) else data


def load(
    data: Any = None,
    *,
    label: str | None = None,
    sens_attr: Names | None = None,
    download: bool | None = None,
    graph: str | None = None,
    item_attr: Names | None = None,
    category: str | None = None,
    **settings: str | os.PathLike[str],
) -> Graph:
    """Return the graph that `gnnfair.train` would read.

    Parameters
    ----------
    data
        Whatever `train` takes.
    label, sens_attr
        The columns of the task. A table needs them, and the label picks the target among CatGCN's files.
    download
        Fetch a named data set that is not in the cache.
    graph
        Which G*.pkl of a folder to read.
    item_attr, category
        The item columns that are features, and the one that users' fields are drawn from.
    **settings
        The paths of CatGCN's files: `edge_path`, `field_path`, `target_path` and `labels_path`.

    Returns
    -------
    Graph
        Change it with `dataclasses.replace`, and pass it to `train`.

    Examples
    --------
    >>> import gnnfair
    >>> {"gender", "bin_age"} <= set(gnnfair.load("synthetic").users)
    True
    """
    options, in_memory = split_data(data, given_options(locals(), besides=["data"]))
    require_known("load", options, [*names_of(Source), "label", "sens_attr"])
    source = Source(**take(Source, options)).absolute()
    return graph_for(source, TaskOptions(**take(TaskOptions, options)), in_memory)


def is_table(data: Any) -> bool:
    if not isinstance(data, str | os.PathLike):
        return isinstance(data, pd.DataFrame) or type(data).__module__.startswith("polars")
    path = Path(data).expanduser()
    endings = {ending.lower().partition("#")[0] for ending in path.suffixes}
    return not path.is_dir() and bool(
        endings & _TABLE_ENDINGS or (path.is_file() and not endings & _GRAPH_ENDINGS)
    )


def table_in(source: Source, in_memory: Any) -> Any:
    """Return the data if it is a plain table. A named data set's file of users stands for its graph."""
    if in_memory is not None or source.data is None:
        return in_memory if is_table(in_memory) else None
    return source.data if is_table(source.data) and not data_set_of(Path(source.data)) else None


def graph_for(source: Source, task: TaskOptions, in_memory: Any, *, prefers_items: bool = False) -> Graph:
    if (table := table_in(source, in_memory)) is not None:
        misplaced = [flag(name) for name, value in vars(source).items() if value and name != "data"]
        require(not misplaced, f"{listing(misplaced)} is not for a table.")
        return _of_table(table, task)
    if in_memory is None:
        return load_graph(source, label=task.label, expected=task.sens_attr, prefers_items=prefers_items)
    if isinstance(in_memory, Graph):
        require(
            not (source.item_attr or source.category),
            "A Graph names its attributes and category in its Items.",
        )
        return in_memory
    return from_object(in_memory, item_attr=source.item_attr, category=source.category)


def _of_table(table: Any, task: TaskOptions) -> Graph:
    """The split goes by the table's ids or, without any, by the numbers of its rows."""
    from gnnfair.training.tables import table_graph  # imports polars

    graph, id_column = table_graph(table, task, None)
    if id_column is None:
        return graph
    ids = pd.Index(graph.users[id_column].to_numpy())
    require(
        ids.is_unique and not ids.hasnans,
        f"The ids in {id_column!r} repeat or are empty, such as "
        f"{listing(ids[ids.duplicated() | ids.isna()], 3)}. "
        "One person's rows could then be in training and in test, so give each person one row.",
    )
    assert graph.features is not None
    users = graph.users.drop(columns=id_column).set_axis(ids)
    return replace(graph, users=users, features=graph.features.set_axis(ids))
