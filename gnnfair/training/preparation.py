"""From raw files or tables to a prepared graph."""

import logging
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnfair.checked import flag, option_name
from gnnfair.config import take
from gnnfair.data_process.files import File, existing, open_folder
from gnnfair.data_process.fingerprint import fingerprint
from gnnfair.data_process.recipes.options import ClickOptions, JDOptions, TableOptions
from gnnfair.errors import listing, require

if TYPE_CHECKING:
    from gnnfair.data_process.prepared import Prepared
    from gnnfair.data_process.tables import Source

log = logging.getLogger(__name__)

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
    recipe: str,
    raw: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> "Prepared":
    """Build a graph with the recipe alibaba or jd from the folder `raw`, or with the recipe tables.

    The `options` are the flags of `gnnfair prepare`, with underscores, and a table may be a DataFrame.
    If `out` holds the graph of the same content and settings, that is returned.
    """
    recipe = recipe.lower()
    require(recipe in _RECIPES, f"There is no recipe {recipe!r}. Choose from: {listing(_RECIPES)}.")
    settings, files = _inputs(recipe, raw, {option_name(name): value for name, value in options.items()})
    vectors = {name: existing(path, "--vectors") for name, path in settings.vector_paths.items()}
    place = None if out is None else Path(out).expanduser()
    with ThreadPoolExecutor(1) as pool:
        # The files are hashed while the libraries load.
        key = None if place is None else pool.submit(_key, recipe, settings, files, vectors)
        from gnnfair.data_process import prepared
        from gnnfair.data_process.recipes.vectors import with_vectors

        if key and place and place.exists():
            prepared.require_replaceable(place)
            if not overwrite and any(place.iterdir()):
                return _stored(place, key.result())
        built = import_module(f"gnnfair.data_process.recipes.{_RECIPES[recipe][0]}").build(files, settings)
        graph = replace(
            with_vectors(built.graph, vectors, settings), name=str(place or f"the {recipe} graph")
        )
        origin = {"recipe": recipe, "settings": asdict(settings), "key": key and key.result()}
    result = replace(built, graph=graph, origin=origin)
    if place is not None:
        prepared.save(result, place)
    return result


def _inputs(recipe: str, raw: Any, options: dict[str, Any]) -> tuple[ClickOptions, Mapping[str, "Source"]]:
    kind = _RECIPES[recipe][1]
    require(
        (raw is None) == (recipe == "tables"),
        "alibaba and jd take a folder of raw files, and tables takes none.",
    )
    tables = {role: options.pop(role, None) for role in _TABLES} if raw is None else {}
    unknown = options.keys() - take(kind, options)
    require(not unknown, f"prepare {recipe} takes no option {listing(map(flag, unknown))}.")
    settings = kind(**options)
    if raw is None:
        return settings, {role: _table(table, role) for role, table in tables.items() if table is not None}
    names = {
        role: name for role, name in _RAW_FILES[recipe].items() if role != "orders" or getattr(settings, role)
    }
    folder = open_folder(Path(raw).expanduser(), lambda own: any(map(own.find, names.values())))
    return settings, {role: folder.get(name) for role, name in names.items()}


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


def _key(
    recipe: str, settings: ClickOptions, files: Mapping[str, "Source"], vectors: Mapping[str, File]
) -> str:
    inputs: dict[str, Source] = {**files, **{f"vectors {name}": file for name, file in vectors.items()}}
    if settings.embed_names and (model := Path(settings.sentence_model)).is_dir():
        inputs |= {
            f"model {path.relative_to(model)}": File.at(path) for path in model.rglob("*") if path.is_file()
        }
    return fingerprint(inputs, asdict(settings) | {"recipe": recipe, "vectors": None})


def _stored(place: Path, key: str) -> "Prepared":
    from gnnfair.data_process import prepared

    stored = prepared.load(open_folder(place), str(place))
    require(
        stored.origin.get("key") == key,
        f"{place} holds a graph from other files, settings or another gnnfair. "
        "Choose another --out, or replace it with --overwrite.",
    )
    log.info("%s is up to date.", place)
    return stored
