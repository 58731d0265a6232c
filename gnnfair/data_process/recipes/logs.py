"""Streaming a log of interactions into the distinct pairs of known users and items."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.recipes.ledger import Ledger
from gnnfair.data_process.tables import Table
from gnnfair.data_process.tables.ids import MISSING, Ids
from gnnfair.errors import InputError, listing, require

_NO_CLICK, _NO_ID = "not a click", "no user id or no item id"
_NO_USER, _NO_ITEM = "user unknown or dropped", "item unknown or dropped"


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


def read_pairs(log: Log, users: Ids, items: Ids, ledger: Ledger) -> tuple[NDArray, NDArray]:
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
        return _Block(block.height, dropped, pairs, is_known[has_ids] if log.sample else None)

    as_text = [name for name, ids in (("user", users), ("item", items)) if not ids.are_numbers]
    blocks = list(log.table.scan(log.columns, reduce, whole=log.columns.keys() - as_text))
    ledger.read(log.name, sum(block.rows for block in blocks))
    require(ledger.left(log.name), f"{log.table} has no rows.")
    for reason in (_NO_CLICK, _NO_ID, _NO_USER, _NO_ITEM):
        if reason != _NO_CLICK or log.only_clicks:
            ledger.drop(log.name, reason, sum(block.dropped[reason] for block in blocks))
            if not ledger.left(log.name):
                raise InputError(_why_empty(log, reason, users, items))

    pairs = np.concatenate([block.pairs for block in blocks])
    if log.sample:
        is_known = np.concatenate([block.is_known for block in blocks])
        pairs = pairs[log.sample(len(is_known))[is_known]]
        ledger.keep(log.name, "not in the sample", len(pairs))
    del blocks
    pairs.sort()
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)]]
    ledger.keep(log.name, "repeat of an earlier row", len(pairs))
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
