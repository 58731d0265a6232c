"""JD's user profiling data (Chen et al., IJCAI 2019)."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.files import File
from gnnfair.data_process.prepared import Attrition, Prepared
from gnnfair.data_process.recipes.clicks import (
    CLICKS,
    ORDERS,
    ItemTable,
    Log,
    compare_with_published,
    join_clicks,
)
from gnnfair.data_process.recipes.options import JDOptions
from gnnfair.data_process.tables import open_table
from gnnfair.data_process.tables.ids import Ids, as_categories, as_ids
from gnnfair.data_process.tables.values import NO_VALUE, as_codes
from gnnfair.data_process.users import Users, read_users
from gnnfair.errors import listing, require
from gnnfair.graph import Graph, UsualTask

_LEVELS = ("cid1", "cid2", "cid3")
_NAMES = tuple(f"{level}_name" for level in _LEVELS)
_LAST_AGES = (25, 35, 45, 55)
_IS_COMPLETE = pl.all_horizontal(pl.all().is_not_null(), ~pl.col(pl.String).is_in(NO_VALUE))
_DRAWS_AT_A_TIME = 1 << 18
LEGEND = {
    "age": {"0": "up to 25", "1": "26 to 35", "2": "36 to 45", "3": "46 to 55", "4": "56 and over"},
    "bin_age": {"0": "36 and over", "1": "up to 35"},
}
PUBLISHED_ROWS = {"users": 100_000, CLICKS: 52_983_324}
PUBLISHED = {
    "users": 38_322,
    "items": 49_634,
    "clicks": 315_970,
    "categories": 2_056,
    "co-click pairs": 14_559_244,
    "gender 1": 13_735,
    "bin_age 1": 25_717,
}


def build(files: Mapping[str, File], options: JDOptions) -> Prepared:
    attrition = Attrition()
    logs = [_log(CLICKS, files[CLICKS], options.sample_clicks, options.sample_seed)]
    if options.orders:
        logs.append(_log(ORDERS, files[ORDERS], None, options.sample_seed))
    users = _users(files["users"], attrition)
    item_table, names = _items(files["items"], options, attrition)
    users, items = join_clicks(users, item_table, logs, options, attrition)
    legend = {level: _names(names, level, items.values[level]) for level in _LEVELS}
    graph = Graph(
        users=users.values(), items=items, usual=UsualTask(is_of_study=True), legend=LEGEND | legend
    )
    return Prepared(
        graph, attrition.steps, compare_with_published(graph, attrition, PUBLISHED_ROWS, PUBLISHED)
    )


def _log(name: str, file: File, share: float | None, seed: int) -> Log:
    table = open_table(file, ["user_id", "item_id"])
    sample = partial(sample_like_pandas, share=share, seed=seed) if share and share < 1 else None
    return Log(name, table, {"user": table.column("user_id"), "item": table.column("item_id")}, sample=sample)


def _users(file: File, attrition: Attrition) -> Users:
    table = open_table(file, ["user_id", "gender", "age_range"])
    columns = {"gender": table.column("gender"), "age": table.column("age_range", "age_group")}
    users = read_users(table, table.column("user_id"), columns)
    attrition.read("users", len(users.ids))
    gender = as_codes(users.cells["gender"], 0, 1, f"In {table}, gender")
    text = users.cells["age"].cast(pl.String).str.strip_chars()
    first = text.str.extract(r"^(\d{1,3})\s*[~\uff5e+-]\s*\d*$").cast(pl.Int64)
    last = text.str.extract(r"(\d{1,3})$").cast(pl.Int64).fill_null(999)
    band, last_band = (sum((age > cut).cast(pl.Int64) for cut in _LAST_AGES) for age in (first, last))
    odd = text.filter(~text.is_in(NO_VALUE) & band.ne_missing(last_band)).unique().sort()  # type: ignore[union-attr]
    require(
        odd.is_empty(), f"In {table}, age_range must be a band such as 21~25 or 71~, not {listing(odd, 3)}."
    )
    cells = pl.DataFrame({"gender": gender, "age": band, "bin_age": (first <= 35).cast(pl.Int64)})
    complete = (gender.is_not_null() & first.is_not_null()).arg_true()
    attrition.keep("users", "gender or age is empty", len(complete))
    return Users(users.ids, cells).take(complete)


def _items(file: File, options: JDOptions, attrition: Attrition) -> tuple[ItemTable, pl.DataFrame]:
    """Return the complete items, and the categories with their names."""
    table = open_table(file, ["item_id", *_LEVELS, *_NAMES])
    columns = {name: table.column(name) for name in ("item_id", *_LEVELS, *_NAMES)}
    columns |= {name: name for name in table.names if name not in columns.values()}

    def reduce(block: pl.DataFrame) -> tuple[int, pl.DataFrame, pl.DataFrame]:
        is_complete = block.select(_IS_COMPLETE).to_series()
        kept = block[["item_id", *_LEVELS, *_NAMES]].filter(is_complete)
        return block.height, kept[["item_id", *_LEVELS]], kept[:, 1:].filter(kept["cid3"].is_first_distinct())

    sizes, blocks, names = zip(*table.scan(columns, reduce, whole=["item_id", *_LEVELS]), strict=True)
    attrition.read("items", sum(sizes))
    attrition.keep("items", "a cell is empty", sum(block.height for block in blocks))
    require(attrition.left("items"), f"{table} has no row without an empty cell.")
    cells = table.joined(blocks)
    if options.sample_items and options.sample_items < 1:
        cells = cells.filter(
            sample_like_pandas(cells.height, share=options.sample_items, seed=options.sample_seed)
        )
        attrition.keep("items", "not in the sample", cells.height)
    ids = Ids.checked(as_ids(cells["item_id"], table), "item", table)
    return ItemTable(ids, cells.drop("item_id"), "cid3"), table.joined(names).unique()


def _names(names: pl.DataFrame, level: str, kept: Sequence[object]) -> dict[str, str]:
    named = names.select(level, f"{level}_name").unique().sort(f"{level}_name", descending=True)
    by_value = dict(zip(as_categories(named[level], level).tolist(), named[f"{level}_name"], strict=True))
    return {str(value): str(by_value[value]).strip() for value in kept if value in by_value}


def sample_like_pandas(rows: int, *, share: float, seed: int) -> NDArray[np.bool_]:
    """Return which rows `DataFrame.sample(frac=share, random_state=seed)` picks.

    pandas shuffles all the rows and takes the first ones: from the last place i down, it swaps i with a
    drawn place j ≤ i. Undone, those swaps move each picked place j to the lowest i that drew it, and on
    from there. Following that takes half the time of the shuffle.
    """
    size, generator = round(share * rows), np.random.RandomState(seed)
    drawn_by = np.zeros(rows, np.int32)
    for top in range(rows, size, -_DRAWS_AT_A_TIME):
        places = np.arange(top - 1, max(size, top - _DRAWS_AT_A_TIME) - 1, -1, dtype=np.int32)
        drawn_by[generator.randint(0, places + 1, dtype=np.int32)] = places
    is_picked, moving = np.zeros(rows, bool), np.arange(size, dtype=np.int32)
    while len(moving):
        onward = drawn_by.take(moving)
        is_picked[moving.compress(onward == 0)] = True
        moving = onward.compress(onward > 0)
    return is_picked
