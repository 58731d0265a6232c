"""The recipe of every click graph: distinct clicks, then the items, categories and users with enough."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.recipes.ledger import Ledger
from gnnfair.data_process.recipes.logs import Log, read_pairs
from gnnfair.data_process.recipes.options import ClickOptions
from gnnfair.data_process.tables.ids import Ids, as_categories
from gnnfair.data_process.users import Users
from gnnfair.errors import require, warn
from gnnfair.graph import Items
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.neighbours import TooManyPairsError, popularity_advice, require_linkable

CLICKS, ORDERS = "clicks", "orders"
_RELATIONS = {CLICKS: "click", ORDERS: "order"}


@dataclass(frozen=True)
class Catalogue:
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
    users: Users, catalogue: Catalogue, logs: Sequence[Log], options: ClickOptions, ledger: Ledger
) -> tuple[Users, Items]:
    """Return the users and items that are left, both sorted by id. The first log is the clicks."""
    user, item = _thresholded(
        *read_pairs(logs[0], users.ids, catalogue.ids, ledger), catalogue, options, ledger
    )
    has_enough = np.bincount(user, minlength=len(users.ids)) >= options.min_user_clicks
    if options.min_user_clicks > 1:
        user, item = _kept(
            user, item, has_enough[user], f"user has under {options.min_user_clicks} items", ledger
        )
    user_rows, user_of_row = _by_id(users.ids, has_enough)
    item_rows, item_of_row = _by_id(catalogue.ids, np.bincount(item, minlength=len(catalogue.ids)) > 0)
    ledger.keep("users", "too few clicks left", len(user_rows))
    ledger.keep("items", "no click left", len(item_rows))
    users, item_ids = users.take(user_rows), catalogue.ids.take(item_rows)

    shape = (len(user_rows), len(item_rows))
    matrices = {CLICKS: incidence(user_of_row[user], item_of_row[item], shape)}
    del user, item
    for other in logs[1:]:
        matrices[other.name] = incidence(*read_pairs(other, users.ids, item_ids, ledger), shape)
    coded = {name: catalogue.coded(name, item_rows) for name in catalogue.cells.columns}
    items = Items(
        count=len(item_rows),
        relations={
            _RELATIONS[name]: np.column_stack(matrix.tocoo().coords) for name, matrix in matrices.items()
        },
        attributes={name: codes for name, (codes, _) in coded.items()},
        values={name: values for name, (_, values) in coded.items()},
        category=catalogue.category,
        ids=item_ids.index,
        n_fields=options.fields,
    )
    try:
        require_linkable(matrices[CLICKS])
    except TooManyPairsError as error:
        warn(f"CatGCN will refuse this graph. {error} {popularity_advice(matrices[CLICKS], items)}")
    return users, items


def _thresholded(
    user: NDArray, item: NDArray, catalogue: Catalogue, options: ClickOptions, ledger: Ledger
) -> tuple[NDArray, NDArray]:
    item_users = np.bincount(item, minlength=len(catalogue.ids))
    if (least := options.min_item_users) > 1:
        user, item = _kept(user, item, (item_users >= least)[item], f"item has under {least} users", ledger)
    if most := options.max_item_users:
        user, item = _kept(user, item, (item_users <= most)[item], f"item has over {most} users", ledger)
    if (least := options.min_category_users) > 1:
        has_enough = np.ones(len(item), bool)
        if least > options.min_item_users:  # otherwise any one of its items gives a category enough
            category = catalogue.coded(catalogue.category, np.arange(len(item_users)))[0][item]
            pairs = incidence(category, user, (category.max() + 1, user.max() + 1))
            has_enough = (np.diff(pairs.indptr) >= least)[category]
        user, item = _kept(user, item, has_enough, f"category has under {least} users", ledger)
    return user, item


def _kept(
    user: NDArray, item: NDArray, keep: NDArray, reason: str, ledger: Ledger
) -> tuple[NDArray, NDArray]:
    require(keep.any(), f"No click is left: each of the last {len(keep):,} is dropped because its {reason}.")
    ledger.keep(CLICKS, reason, keep.sum())
    return user[keep], item[keep]


def _by_id(ids: Ids, is_kept: NDArray) -> tuple[NDArray, NDArray]:
    """Return the kept rows in the order of their ids, and each row's place among them."""
    rows = np.flatnonzero(is_kept)
    rows = rows[ids.ids.gather(rows).arg_sort().to_numpy()]
    places = np.empty(len(ids), np.int32)
    places[rows] = np.arange(len(rows))
    return rows, places
