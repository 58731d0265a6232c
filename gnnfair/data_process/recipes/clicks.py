"""The recipe of every click graph: distinct clicks, then the items, categories and users with enough."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.prepared import Attrition
from gnnfair.data_process.recipes.options import ClickOptions
from gnnfair.data_process.tables import Table
from gnnfair.data_process.tables.ids import MISSING, UNKNOWN, Ids, as_categories
from gnnfair.data_process.users import Users
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.graph import Graph, Items
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.neighbours import TooManyPairsError, popularity_advice, require_linkable, user_neighbours

CLICKS, ORDERS = "clicks", "orders"
_RELATIONS = {CLICKS: "click", ORDERS: "order"}
_PAIRS = "co-click pairs"
_UNKNOWN_SEEN = 2000  # in each block of a log
_NO_CLICK, _NO_ID = "not a click", "no user id or no item id"
NOT_FOUND = _NO_USER, _NO_ITEM = "user unknown or dropped", "item unknown or dropped"


@dataclass(frozen=True)
class Log:
    name: str
    table: Table
    columns: dict[str, str]
    """The headers of `user`, `item`, and any column of whole numbers that `only_clicks` reads."""
    only_clicks: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    sample: Callable[[int], NDArray] | None = None
    """From the number of rows with both ids, which of them to keep."""


@dataclass(frozen=True)
class _Block:
    rows: int
    dropped: dict[str, int]
    pairs: NDArray
    """A user's row in the high half, an item's in the low half."""
    is_known: NDArray | None
    """For each row with both ids, whether it is among `pairs`."""
    unknown: dict[str, pl.Series]
    """For `user` and `item`, some of the ids in text that were not found."""


def read_pairs(log: Log, users: Ids, items: Ids, attrition: Attrition) -> tuple[NDArray, NDArray]:
    """Return the users' rows and the items' rows."""

    def reduce(block: pl.DataFrame) -> _Block:
        clicks = log.only_clicks(block) if log.only_clicks else block
        user, item = users.rows(clicks["user"], log.table), items.rows(clicks["item"], log.table)
        has_ids = (user != MISSING) & (item != MISSING)
        has_user = has_ids & (user >= 0)
        is_known = has_user & (item >= 0)
        left: list[Any] = [block.height, clicks.height, *map(np.count_nonzero, (has_ids, has_user, is_known))]
        dropped = dict(zip((_NO_CLICK, _NO_ID, _NO_USER, _NO_ITEM), -np.diff(left), strict=True))
        known = np.flatnonzero(is_known)
        pairs = user[known].astype(np.int64) << 32 | item[known]
        unknown = {
            kind: clicks[kind].filter(rows == UNKNOWN).unique(maintain_order=True).head(_UNKNOWN_SEEN)
            for kind, rows in (("user", user), ("item", item))
            if clicks[kind].dtype == pl.String
        }
        return _Block(block.height, dropped, pairs, is_known[has_ids] if log.sample else None, unknown)

    as_text = [name for name, ids in (("user", users), ("item", items)) if not ids.are_numbers]
    blocks = list(log.table.scan(log.columns, reduce, whole=log.columns.keys() - as_text))
    attrition.read(log.name, sum(block.rows for block in blocks))
    require(attrition.left(log.name), f"{log.table} has no rows.")
    for kind, ids in (("user", users), ("item", items)):
        if unknown := [block.unknown[kind] for block in blocks if kind in block.unknown]:
            ids.check_spelling(pl.concat(unknown).unique(maintain_order=True), log.table)
    for reason in (_NO_CLICK, _NO_ID, _NO_USER, _NO_ITEM):
        if reason != _NO_CLICK or log.only_clicks:
            attrition.drop(log.name, reason, sum(block.dropped[reason] for block in blocks))
            if not attrition.left(log.name):
                raise InputError(_why_empty(log, reason, users, items))

    pairs = np.concatenate([block.pairs for block in blocks])
    if log.sample:
        is_known = np.concatenate([block.is_known for block in blocks])
        pairs = pairs[log.sample(len(is_known))[is_known]]
        attrition.keep(log.name, "not in the sample", len(pairs))
    del blocks
    pairs.sort()
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)]]
    attrition.keep(log.name, "repeat of an earlier row", len(pairs))
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def _why_empty(log: Log, reason: str, users: Ids, items: Ids) -> str:
    if reason in (_NO_CLICK, _NO_ID):
        return f"No row of {log.table} is left: each is dropped as {reason!r}."
    kind, known = ("user", users) if reason == _NO_USER else ("item", items)
    found = next(log.table.scan(log.columns, lambda block: block[kind].unique(maintain_order=True)))
    return (
        f"The join leaves nothing: no {kind} in {log.table} is among the {len(known):,} kept "
        f"from {known.place}. The first has ids such as {listing(found.head(3))}; "
        f"the second, {listing(known.ids.head(3))}."
    )


@dataclass(frozen=True)
class ItemTable:
    ids: Ids
    cells: pl.DataFrame
    """The attributes, a row an id."""
    category: str
    id_attribute: str | None = None
    """The attribute that is the id again, if any."""

    def coded(self, name: str, rows: NDArray) -> tuple[NDArray, list]:
        """Number the values in sorted order. A missing value is one more, so that its item stays."""
        if name == self.id_attribute:
            column = self.ids.take(rows).index
        else:
            column = as_categories(self.cells[name].gather(rows), self.ids.place)
        codes, values = pd.factorize(column, sort=True)
        missing = [None] if (codes < 0).any() else []
        return np.where(codes < 0, len(values), codes).astype(np.int32), values.tolist() + missing


def join_clicks(
    users: Users, item_table: ItemTable, logs: Sequence[Log], options: ClickOptions, attrition: Attrition
) -> tuple[Users, Items]:
    """Return the users and items that are left, both sorted by id. The first log is the clicks."""
    user, item = _thresholded(
        *read_pairs(logs[0], users.ids, item_table.ids, attrition), item_table, options, attrition
    )
    has_enough = np.bincount(user, minlength=len(users.ids)) >= options.min_user_clicks
    if options.min_user_clicks > 1:
        user, item = _filtered(
            user, item, has_enough[user], f"user has under {options.min_user_clicks} items", attrition
        )
    user_rows, user_of_row = _by_id(users.ids, has_enough)
    item_rows, item_of_row = _by_id(item_table.ids, np.bincount(item, minlength=len(item_table.ids)) > 0)
    attrition.keep("users", "too few clicks left", len(user_rows))
    attrition.keep("items", "no click left", len(item_rows))
    users, item_ids = users.take(user_rows), item_table.ids.take(item_rows)

    shape = (len(user_rows), len(item_rows))
    matrices = {CLICKS: incidence(user_of_row[user], item_of_row[item], shape)}
    del user, item
    for other in logs[1:]:
        matrices[other.name] = incidence(*read_pairs(other, users.ids, item_ids, attrition), shape)
    coded = {name: item_table.coded(name, item_rows) for name in item_table.cells.columns}
    items = Items(
        count=len(item_rows),
        relations={
            _RELATIONS[name]: np.column_stack(matrix.tocoo().coords) for name, matrix in matrices.items()
        },
        attributes={name: codes for name, (codes, _) in coded.items()},
        values={name: values for name, (_, values) in coded.items()},
        category=item_table.category,
        ids=item_ids.index,
        n_fields=options.fields,
    )
    try:
        require_linkable(matrices[CLICKS])
    except TooManyPairsError as error:
        warn(f"CatGCN will refuse this graph. {error} {popularity_advice(matrices[CLICKS], items)}")
    return users, items


def _thresholded(
    user: NDArray, item: NDArray, item_table: ItemTable, options: ClickOptions, attrition: Attrition
) -> tuple[NDArray, NDArray]:
    item_users = np.bincount(item, minlength=len(item_table.ids))
    if (least := options.min_item_users) > 1:
        user, item = _filtered(
            user, item, (item_users >= least)[item], f"item has under {least} users", attrition
        )
    if most := options.max_item_users:
        user, item = _filtered(
            user, item, (item_users <= most)[item], f"item has over {most} users", attrition
        )
    if (least := options.min_category_users) > 1:
        has_enough = np.ones(len(item), bool)
        if least > options.min_item_users:  # otherwise any one of its items gives a category enough
            category = item_table.coded(item_table.category, np.arange(len(item_users)))[0][item]
            pairs = incidence(category, user, (category.max() + 1, user.max() + 1))
            has_enough = (np.diff(pairs.indptr) >= least)[category]
        user, item = _filtered(user, item, has_enough, f"category has under {least} users", attrition)
    return user, item


def _filtered(
    user: NDArray, item: NDArray, keep: NDArray, reason: str, attrition: Attrition
) -> tuple[NDArray, NDArray]:
    require(keep.any(), f"No click is left: each of the last {len(keep):,} is dropped because its {reason}.")
    attrition.keep(CLICKS, reason, keep.sum())
    return user[keep], item[keep]


def _by_id(ids: Ids, is_kept: NDArray) -> tuple[NDArray, NDArray]:
    """Return the kept rows in the order of their ids, and each row's place among them."""
    rows = np.flatnonzero(is_kept)
    rows = rows[ids.ids.gather(rows).arg_sort().to_numpy()]
    places = np.empty(len(ids), np.int32)
    places[rows] = np.arange(len(rows))
    return rows, places


def compare_with_published(
    graph: Graph, attrition: Attrition, published_rows: dict[str, int], published: dict[str, int]
) -> dict[str, tuple[int, int]]:
    """Return ours and the study's by name, if the input has the published numbers of rows."""
    if any(attrition.rows_read(table) != rows for table, rows in published_rows.items()):
        return {}
    ours = graph.counts() | {f"{name} 1": (graph.users[name] == 1).sum() for name in ("gender", "bin_age")}
    # Counting the pairs of a far larger graph would take longer than building it.
    if ours["clicks"] < 4 * published["clicks"]:
        with suppress(InputError):
            ours[_PAIRS] = user_neighbours(graph).degrees().sum()
    return {name: (int(ours[name]), count) for name, count in published.items() if name in ours}
