"""Alibaba's display-ad clicks (Tianchi data set 56)."""

from collections.abc import Mapping

import polars as pl

from gnnfair.data_process.files import File
from gnnfair.data_process.prepared import Attrition, Prepared
from gnnfair.data_process.recipes.clicks import CLICKS, ItemTable, Log, compare_with_published, join_clicks
from gnnfair.data_process.recipes.options import ClickOptions
from gnnfair.data_process.tables import Table, open_table
from gnnfair.data_process.tables.ids import Ids, as_ids
from gnnfair.data_process.tables.values import as_codes
from gnnfair.data_process.users import Users, read_users
from gnnfair.errors import require
from gnnfair.graph import Graph, UsualTask

_USER_COLUMNS = {
    "gender": "final_gender_code",
    "age": "age_level",
    "buy": "pvalue_level",
    "student": "occupation",
    "city": "new_user_class_level",
}
_USER_CODES = {"gender": (1, 2), "age": (0, 6), "buy": (1, 3), "student": (0, 1), "city": (1, 4)}
_ITEM_COLUMNS = {"id": "adgroup_id", "category": "cate_id", "campaign": "campaign_id", "brand": "brand"}
LEGEND = {
    "gender": {"1": "male", "2": "female"},
    "bin_age": {"0": "age levels 0 to 3", "1": "age levels 4 to 6"},
    "bin_buy": {"0": "buying level 1", "1": "buying levels 2 and 3"},
}
PUBLISHED_ROWS = {"users": 1_061_768, "items": 846_811, CLICKS: 26_557_961}
PUBLISHED = {
    "users": 166_958,
    "items": 64_553,
    "clicks": 427_464,
    "categories": 2_820,
    "co-click pairs": 29_061_406,
    "gender 1": 42_192,
    "bin_age 1": 71_583,
}


def build(files: Mapping[str, File], options: ClickOptions) -> Prepared:
    attrition, table = Attrition(), open_table(files["clicks"], ["user", "adgroup_id", "clk"])
    columns = {
        "user": table.column("user", "user_id"),
        "item": table.column("adgroup_id"),
        "clk": table.column("clk"),
    }
    log = Log(CLICKS, table, columns, only_clicks=lambda block: _clicked(block, table))
    users, items = join_clicks(
        _users(files["users"], attrition), _items(files["items"], attrition), [log], options, attrition
    )
    values = users.values()
    graph = Graph(
        users=values.assign(
            bin_age=(values["age"] >= 4).astype("int64"), bin_buy=(values["buy"] >= 2).astype("int64")
        ),
        items=items,
        usual=UsualTask(label="gender", sens_attr=("bin_age",), positive_class="1", is_of_study=True),
        legend=LEGEND,
    )
    return Prepared(
        graph, attrition.steps, compare_with_published(graph, attrition, PUBLISHED_ROWS, PUBLISHED)
    )


def _users(file: File, attrition: Attrition) -> Users:
    table = open_table(file, ["userid", *_USER_COLUMNS.values()])
    columns = {name: table.column(header) for name, header in _USER_COLUMNS.items()}
    id_column = table.column("userid", "user_id")
    users = read_users(table, id_column, columns, whole=[id_column, *columns])
    attrition.read("users", len(users.ids))
    cells = pl.DataFrame(
        [
            as_codes(users.cells[name], *codes, f"In {table}, {columns[name]}")
            for name, codes in _USER_CODES.items()
        ]
    )
    is_complete = cells.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    attrition.keep("users", "gender, age, buy, student or city is empty", is_complete.sum())  # type: ignore[arg-type]
    return Users(users.ids, cells).take(is_complete.arg_true())


def _items(file: File, attrition: Attrition) -> ItemTable:
    table = open_table(file, _ITEM_COLUMNS.values())
    columns = {name: table.column(header) for name, header in _ITEM_COLUMNS.items()}
    cells = table.read(columns, whole=columns.keys() - {"brand"})
    attrition.read("items", cells.height)
    return ItemTable(Ids.checked(as_ids(cells["id"], table), "item", table), cells.drop("id"), "category")


def _clicked(block: pl.DataFrame, table: Table) -> pl.DataFrame:
    is_click = as_codes(block["clk"], 0, 1, f"In {table}, clk")
    require(not is_click.has_nulls(), f"{table} has a row with an empty clk. Is the file cut short?")
    return block.filter(is_click == 1)
