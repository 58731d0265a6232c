"""From raw files or tables to a prepared graph.

pandas and polars are imported late, so that the input is hashed while they load.
"""

import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from gnnfair.checked import flag
from gnnfair.data_process.files import File, existing, open_folder
from gnnfair.data_process.fingerprint import fingerprint
from gnnfair.data_process.recipes.options import ClickOptions, JDOptions, TableOptions
from gnnfair.errors import listing, require
from gnnfair.runs.store import claim

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from gnnfair.data_process.prepared import Prepared
    from gnnfair.data_process.tables import Source

log = logging.getLogger(__name__)

TableLike: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | pl.DataFrame"
Column: TypeAlias = str | int
Columns: TypeAlias = Column | Sequence[Column]

# By recipe, its module and its options.
_RECIPES: dict[str, tuple[str, type[ClickOptions]]] = {
    "alibaba": ("alibaba", ClickOptions),
    "jd": ("jd", JDOptions),
    "tables": ("own_tables", TableOptions),
}
_RAW_FILES = {
    "alibaba": {"users": "user_profile.csv", "items": "ad_feature.csv", "clicks": "raw_sample.csv"},
    "jd": {"users": "user", "items": "item_info", "clicks": "user_click", "orders": "user_order"},
}
_TABLES = ("users", "items", "clicks", "orders", "edges")


def prepare(
    recipe: Literal["alibaba", "jd", "tables"],
    raw: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    users: "TableLike | None" = None,
    items: "TableLike | None" = None,
    clicks: "TableLike | None" = None,
    orders: "TableLike | bool | None" = None,
    edges: "TableLike | None" = None,
    user_id: Column | None = None,
    item_id: Column | None = None,
    category: Column | None = None,
    item_attr: Columns | None = None,
    click_columns: Sequence[Column] | None = None,
    edge_columns: Sequence[Column] | None = None,
    features: Columns | None = None,
    categorical: Columns | None = None,
    bin: str | Sequence[str] | None = None,
    missing_values: str | float | Sequence[str | float] | None = None,
    label: Column | None = None,
    sens_attr: Columns | None = None,
    min_item_users: int | None = None,
    max_item_users: int | None = None,
    min_category_users: int | None = None,
    min_user_clicks: int | None = None,
    fields: int | None = None,
    vectors: str | Sequence[str] | None = None,
    embed_names: bool = False,
    sentence_model: str | None = None,
    preset: Literal["study"] | None = None,
    sample_items: float | None = None,
    sample_clicks: float | None = None,
    sample_seed: int | None = None,
) -> "Prepared":
    """Build a graph that every model reads, from your own tables or from Alibaba's or JD's raw logs.

    Parameters
    ----------
    recipe
        "tables" for your own tables, or "alibaba" or "jd".
    raw
        For alibaba and jd, the folder or archive of the publisher's files.
    out
        The folder to write; by default nothing is written. If it holds the graph of the same input and
        settings, that graph is returned.
    overwrite
        Replace another prepared graph in `out`.
    users, items, clicks, edges
        Files or data frames, with a row for each user, item, click and link between two users. `users` is
        needed, with `clicks`, `edges` or both.
    orders
        A second table like `clicks`, which RHGN reads as another relation. For jd, True adds its orders.
    user_id, item_id
        The id columns. Without clicks, the users' id is by default uid, user_id or id, or the row number.
    category, item_attr
        The item column that CatGCN's fields are drawn from, by default the item itself, and more for RHGN.
    click_columns, edge_columns
        The user and item columns of `clicks` and `orders` if they are named unlike the ids, and the two
        columns of `edges` if it has others too.
    features, categorical
        The user columns that models may read, and those whose numbers are only names. By default there are
        no features with clicks, and otherwise every column is one.
    bin
        "age=30,50" cuts a user column at these values, and "age=q4" into four parts of equal size.
    missing_values
        Values that mean missing, such as "Unknown" or -1, in each user column but the id and the label.
        "age=-1" holds for that column alone.
    label, sens_attr
        The column that runs on this graph predict by default, and those whose groups they compare.
    min_item_users, max_item_users, min_category_users, min_user_clicks
        Drop items, then categories, then users with too few or too many clicks. By default tables lose
        none, and alibaba and jd keep items and categories of two users or more, and users with a click.
    fields
        How many of a user's categories CatGCN draws; by default 10.
    vectors
        "ATTRIBUTE=FILE": RHGN's vectors for an item attribute, as a table of a value and its numbers.
    embed_names, sentence_model
        Give RHGN vectors of the attributes' names, from a sentence-transformers model that may be downloaded.
    preset, sample_items, sample_clicks, sample_seed
        For jd, the shares of the items and clicks to keep, and the seed of the sample. "study" samples as
        the CIKM 2022 study did.

    Returns
    -------
    Prepared
        Its `graph`, and the `steps` with the rows that each dropped. `train` and `describe` take it as data.

    Examples
    --------
    >>> import pandas as pd
    >>> import gnnfair
    >>> users = pd.DataFrame({"user": ["ann", "bob", "cy"], "buys": [1, 0, 1], "age": [25, 52, 38]})
    >>> clicks = pd.DataFrame({"user": ["ann", "ann", "bob", "cy"], "item": ["tea", "tea", "tea", "ink"]})
    >>> prepared = gnnfair.prepare(
    ...     "tables", users=users, clicks=clicks, user_id="user", item_id="item", bin="age=40"
    ... )
    >>> prepared.graph.counts()
    {'users': 3, 'items': 2, 'clicks': 3, 'categories': 2}
    >>> prepared.graph.users["age"].tolist()
    ['<40', '>=40', '<40']
    """
    options = {name: value for name, value in locals().items() if value is not None}
    for name in ("recipe", "raw", "out", "overwrite"):
        options.pop(name, None)
    name = recipe.lower()
    require(name in _RECIPES, f"There is no recipe {recipe!r}. Choose from: {listing(_RECIPES)}.")
    job = _Job(name, *_inputs(name, raw, options))
    return job.build(f"the {name} graph") if out is None else _publish(job, Path(out).expanduser(), overwrite)


@dataclass(frozen=True)
class _Job:
    recipe: str
    settings: ClickOptions
    files: Mapping[str, "Source"]
    vectors: Mapping[str, File]

    def build(self, name: str) -> "Prepared":
        from gnnfair.data_process.recipes.vectors import with_vectors

        recipe = import_module(f"gnnfair.data_process.recipes.{_RECIPES[self.recipe][0]}")
        built = recipe.build(self.files, self.settings)
        graph = replace(with_vectors(built.graph, self.vectors, self.settings), name=name)
        return replace(built, graph=graph, origin={"recipe": self.recipe, "settings": asdict(self.settings)})

    def key(self) -> str:
        inputs = {**self.files, **{f"vectors {name}": file for name, file in self.vectors.items()}}
        if self.settings.embed_names and (model := Path(self.settings.sentence_model)).is_dir():
            inputs |= {
                f"model {path.relative_to(model)}": File.at(path)
                for path in model.rglob("*")
                if path.is_file()
            }
        return fingerprint(inputs, asdict(self.settings) | {"recipe": self.recipe, "vectors": None})


def _publish(job: _Job, out: Path, overwrite: bool) -> "Prepared":
    with ThreadPoolExecutor(1) as pool:
        key = pool.submit(job.key)
        from gnnfair.data_process import prepared

        prepared.require_replaceable(out)
        if not overwrite and (out / prepared.MANIFEST).exists():
            stored = prepared.load(open_folder(out), str(out))
            require(
                stored.origin.get("key") == key.result(),
                f"{out} holds a graph from other files, settings or another gnnfair. "
                "Choose another --out, or replace it with --overwrite.",
            )
            log.info("%s is up to date.", out)
            return stored
        with claim(out, replaces=overwrite) as place:
            built = job.build(str(out))
            result = replace(built, origin={**built.origin, "key": key.result()})
            prepared.require_replaceable(out)  # other files may have been put there meanwhile
            place.publish(partial(prepared.save, result))
    return result


def _inputs(
    recipe: str, raw: Any, options: dict[str, Any]
) -> tuple[ClickOptions, Mapping[str, "Source"], Mapping[str, File]]:
    kind = _RECIPES[recipe][1]
    require(
        (raw is None) == (recipe == "tables"),
        "alibaba and jd take a folder of raw files, and tables takes none.",
    )
    tables = {role: options.pop(role) for role in _TABLES if role in options} if raw is None else {}
    unknown = sorted(options.keys() - {field.name for field in dataclasses.fields(kind)})
    require(not unknown, f"prepare {recipe} takes no option {listing(map(flag, unknown))}.")
    settings = kind(**options)
    vectors = {name: existing(path, "--vectors") for name, path in settings.vector_paths.items()}
    if raw is None:
        return settings, {role: _table(table, role) for role, table in tables.items()}, vectors
    names = {
        role: name for role, name in _RAW_FILES[recipe].items() if role != "orders" or getattr(settings, role)
    }
    folder = open_folder(Path(raw).expanduser(), lambda own: any(map(own.find, names.values())))
    return settings, {role: folder.get(name) for role, name in names.items()}, vectors


def _table(given: Any, role: str) -> "Source":
    """As in a CSV file, blank rows are no rows, and pandas' index is a column if it could hold ids."""
    import pandas as pd

    from gnnfair.data_process.tables import table_source

    if isinstance(given, pd.DataFrame):
        names = given.index.names
        if set(names).isdisjoint(given.columns) and (role == "users" or any(names)):
            given = given.reset_index(names=[name or "" for name in names], allow_duplicates=True)
        given = given.dropna(how="all")
    return table_source(given, flag(role))
