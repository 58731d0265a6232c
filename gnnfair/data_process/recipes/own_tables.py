"""Anyone's users, with items that they click, links between them, or both."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from gnnfair.bins import binned, parse_bins
from gnnfair.data_process.edges import read_edges
from gnnfair.data_process.prepared import Attrition, Prepared
from gnnfair.data_process.recipes.clicks import CLICKS, NOT_FOUND, ORDERS, ItemTable, Log, join_clicks
from gnnfair.data_process.recipes.options import TableOptions
from gnnfair.data_process.tables import Source, Table, open_table
from gnnfair.data_process.tables.ids import Ids, as_ids
from gnnfair.data_process.tables.values import is_mostly_numbers, require_numbers, with_missing
from gnnfair.data_process.users import ID_COLUMNS, Users, read_users
from gnnfair.errors import listing, require, warn
from gnnfair.graph import Graph, Items, UsualTask, undirected
from gnnfair.names import find_name

# Beyond this a column of text is a name or a comment, not a category.
_MAX_DEFAULT_CATEGORIES = 200
_FLAG = "--click-columns"
_USER_OPTIONS = (
    "user_id",
    "edge_columns",
    "features",
    "categorical",
    "bin",
    "missing_values",
    "label",
    "sens_attr",
)


def build(files: Mapping[str, Source], options: TableOptions) -> Prepared:
    _require_sense(files, options)
    attrition, bins = Attrition(), parse_bins(options.bin)
    named = {
        "--label": [options.label] if options.label else [],
        "--sens-attr": options.sens_attr,
        "--features": options.features,
        "--categorical": options.categorical,
        "--bin": bins,
    }
    id_names = [options.user_id] if options.user_id else ID_COLUMNS
    table = open_table(files["users"], [*id_names, *(name for names in named.values() for name in names)])
    id_column = table.column(options.user_id, flag="--user-id") if options.user_id else _usual_id(table)
    headers = {flag: [table.column(name, flag=flag) for name in names] for flag, names in named.items()}
    for flag, names in headers.items():
        require(id_column not in names, f"{flag}: {id_column!r} is the users' id.")
    everyone = read_users(table, id_column).sorted()
    attrition.read("users", len(everyone.ids))

    users, items, links = everyone, None, None
    if CLICKS in files:
        users, items = _clicks(files, everyone, options, attrition)
    if "edges" in files:
        links = _links(files["edges"], everyone, users, options, attrition)
    if id_column is None:
        _require_row_numbers(everyone, links, table)
    users = _with_missing_values(users, options.missing_values, headers["--label"])
    values = users.values(headers["--categorical"])
    for header, cuts in zip(headers["--bin"], bins.values(), strict=True):
        require_numbers(values[header], "For --bin")
        values[header] = binned(values[header], cuts)
    features = _features(values, headers, by_default=items is None)
    graph = Graph(
        users=values.drop(columns=features.columns),
        features=features if features.shape[1] else None,
        links=links,
        items=items,
        usual=UsualTask(
            label=next(iter(headers["--label"]), UsualTask.label),
            sens_attr=tuple(headers["--sens-attr"]) or UsualTask.sens_attr,
        ),
    )
    return Prepared(graph, attrition.steps)


def _require_sense(files: Mapping[str, Source], options: TableOptions) -> None:
    require("users" in files, "Give --users.")
    require(CLICKS in files or "edges" in files, "Give --clicks, --edges or both.")
    if CLICKS in files:
        require(options.user_id and options.item_id, "--clicks needs --user-id and --item-id.")
        require(
            "items" in files or not (options.category or options.item_attr),
            "--category and --item-attr need --items.",
        )
    else:
        is_plain = options == TableOptions(**{name: getattr(options, name) for name in _USER_OPTIONS})
        require(is_plain and files.keys() == {"users", "edges"}, "Items and their settings need --clicks.")


def _with_missing_values(users: Users, given: Sequence[str], label: Sequence[str]) -> Users:
    by_column: dict[str, list[str]] = defaultdict(list)
    for text in given:
        name, _, value = text.partition("=")
        if value and (column := find_name(name, users.cells.columns)):
            by_column[column].append(value)
        else:  # -1 may well be a class of the label
            for column in set(users.cells.columns).difference(label):
                by_column[column].append(text)
    emptied = [with_missing(cells, by_column[cells.name]) for cells in users.cells if cells.name in by_column]
    counts = {cells.name: cells.null_count() - users.cells[cells.name].null_count() for cells in emptied}
    if given:
        found = listing(f"{count:,} in {name}" for name, count in counts.items() if count)
        warn(
            f"--missing-values emptied these cells: {found}."
            if found
            else "--missing-values matches no cell."
        )
    return replace(users, cells=users.cells.with_columns(emptied))


def _usual_id(table: Table) -> str | None:
    """Return a column with the name of an id, or the nameless first one that pandas and R write."""
    if found := table.find(*ID_COLUMNS):
        return found
    return "" if not table.header[0] and not table.read({"id": ""})["id"].is_null().all() else None


def _require_row_numbers(users: Users, links: sparse.csr_array, table: Table) -> None:
    """Refuse to read the links as row numbers where a column could be their ids."""
    linked, rows = pl.Series(np.flatnonzero(np.diff(links.indptr) > 1)), users.ids.ids
    for cells in users.cells:
        numbers = cells.cast(pl.Int64, strict=False)
        is_id = numbers.n_unique() == len(rows) and linked.is_in(numbers.implode()).all()
        require(
            not is_id or numbers.equals(rows),
            f"The links could hold row numbers or the {cells.name} of {table}. Give --user-id {cells.name}, "
            "or add a column id of the row numbers.",
        )
    warn(f"{table} has no id column, so the links are read as its row numbers, from 0.")


def _clicks(
    files: Mapping[str, Source], users: Users, options: TableOptions, attrition: Attrition
) -> tuple[Users, Items]:
    user, item = options.click_columns or (str(options.user_id), str(options.item_id))
    tables = {name: open_table(files[name], [user, item]) for name in (CLICKS, ORDERS) if name in files}
    logs = [
        Log(name, table, {"user": table.column(user, flag=_FLAG), "item": table.column(item, flag=_FLAG)})
        for name, table in tables.items()
    ]
    require(logs[0].columns["user"] != logs[0].columns["item"], f"Name the clicks' two columns with {_FLAG}.")
    item_table = _item_table(files["items"], options) if "items" in files else _clicked_items(logs[0])
    attrition.read("items", len(item_table.ids))
    joined = join_clicks(users, item_table, logs, options, attrition)
    unknown = sum(
        step.dropped for step in attrition.steps if step.table == CLICKS and step.reason in NOT_FOUND
    )
    if 2 * unknown > (read := attrition.rows_read(CLICKS)):
        warn(f"{unknown:,} of {read:,} clicks name a user or an item that the tables lack, and are left out.")
    return joined


def _item_table(file: Source, options: TableOptions) -> ItemTable:
    item_id = str(options.item_id)
    table = open_table(file, [item_id, options.category or item_id, *options.item_attr])
    id_column = table.column(item_id, flag="--item-id")
    category = table.column(options.category or item_id, flag="--category")
    attributes = dict.fromkeys(
        [category, *(table.column(name, flag="--item-attr") for name in options.item_attr)]
    )
    cells = table.read({name: name for name in (id_column, *attributes)})
    ids = Ids.checked(as_ids(cells[id_column], table), "item", table)
    return ItemTable(ids, cells.select(cells[name] for name in attributes), category, id_column)


def _clicked_items(clicks: Log) -> ItemTable:
    """Without a table of items, each is its own category."""
    table, name = clicks.table, clicks.columns["item"]
    cells = table.joined(table.scan({name: name}, lambda block: block.unique()))
    ids = as_ids(cells[name], table).drop_nulls().unique()
    return ItemTable(Ids(ids, table), pl.DataFrame({name: ids}), name, name)


def _links(
    file: Source, everyone: Users, kept: Users, options: TableOptions, attrition: Attrition
) -> sparse.csr_array:
    ends = np.stack(read_edges(file, everyone.ids, options.edge_columns))
    attrition.read("links", ends.shape[1])
    if len(kept.ids) < len(everyone.ids):
        ends = kept.ids.rows(everyone.ids.ids, file)[ends]
        ends = ends[:, (ends >= 0).all(axis=0)]
        attrition.keep("links", "user dropped", ends.shape[1])
    links = undirected(ends[0], ends[1], n_users=len(kept.ids))
    attrition.keep("links", "repeat, mirror or self-link", (links.nnz - len(kept.ids)) // 2)
    return links


def _features(values: pd.DataFrame, headers: Mapping[str, list[str]], *, by_default: bool) -> pd.DataFrame:
    names = list(dict.fromkeys(headers["--features"]))
    if by_default and not names:
        names = [name for name in values if name not in (*headers["--label"], *headers["--sens-attr"])]
    features = values[names]
    wordy = []
    for name in features.select_dtypes("category").columns.difference(
        [*headers["--categorical"], *headers["--bin"]]
    ):
        if is_mostly_numbers(features[name]):
            require_numbers(features[name], "Unless you give it to --categorical")
        if not headers["--features"] and features[name].nunique() > _MAX_DEFAULT_CATEGORIES:
            wordy.append(name)
    if wordy:
        warn(f"Text with over {_MAX_DEFAULT_CATEGORIES} different values is no feature: {listing(wordy)}.")
    return features.drop(columns=wordy)
