"""RHGN's attribute tables, from the user's files or from the values' names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gnnfair.data_process.files import File
from gnnfair.data_process.recipes.options import ClickOptions
from gnnfair.data_process.tables import open_table
from gnnfair.data_process.tables.delimited import Delimited
from gnnfair.data_process.tables.ids import as_categories
from gnnfair.data_process.tables.values import as_numbers
from gnnfair.errors import InputError, listing, require
from gnnfair.extras import import_extra
from gnnfair.graph import Graph
from gnnfair.names import find_name, value_key


def with_vectors(graph: Graph, files: Mapping[str, File], options: ClickOptions) -> Graph:
    """An attribute that gets no table here gets seeded random vectors in each run."""
    items = graph.items
    if items is None:
        return graph
    tables = {}
    for given, file in files.items():
        name = find_name(given, items.attributes)
        require(
            name, f"--vectors: there is no attribute {given!r}. Choose from: {listing(items.attributes)}."
        )
        tables[str(name)] = _read_vectors(file, str(name), items.values[str(name)])
    if options.embed_names:
        names = {
            name: [graph.legend.get(name, {}).get(str(value), value) for value in values]
            for name, values in items.values.items()
            if name not in tables
        }
        tables |= _embedded(
            {name: texts for name, texts in names.items() if isinstance(texts[0], str)}, options
        )
    return replace(graph, items=replace(items, tables=tables))


def _read_vectors(file: File, attribute: str, values: Sequence[Any]) -> NDArray:
    """The first column holds the values, and the rest their numbers. A missing value gets zeros."""
    table, wanted = open_table(file, [attribute]), [value_key(value) for value in values if value is not None]
    first, *others = table.header
    has_decimals = any("." in cell for cell in others) and as_numbers(pl.Series(others)) is not None
    if isinstance(table, Delimited) and (has_decimals or value_key(first) in wanted):
        table = table.without_header()
    headers = [table.header[0], *(name for name in table.header[1:] if name)]
    require(len(set(headers)) == len(headers), f"{file} has several columns of one name.")
    keys, *columns = table.read({str(place): header for place, header in enumerate(headers)})
    numbers = [as_numbers(cells) for cells in columns]
    vectors = pl.DataFrame([column for column in numbers if column is not None]).to_numpy().astype(np.float32)
    require(
        columns and vectors.shape[1] == len(columns) and np.isfinite(vectors).all(),
        f"{file} must have a value of {attribute} in its first column, and numbers in all the others.",
    )
    rows = {value_key(value): row for row, value in enumerate(as_categories(keys, file).tolist())}
    require(len(rows) == len(keys), f"{file} has more than one row for a value of {attribute}.")
    absent = [value for value in values if value is not None and value_key(value) not in rows]
    require(
        not absent, f"{file} has no vector for {len(absent):,} values of {attribute}: {listing(absent, 5)}."
    )
    return np.pad(vectors[[rows[key] for key in wanted]], [(0, len(values) - len(wanted)), (0, 0)])


def _embedded(names: Mapping[str, Sequence[str | None]], options: ClickOptions) -> dict[str, NDArray]:
    require(names, "--embed-names needs an item attribute that has names, not only numbers.")
    library = import_extra("sentence_transformers", extra="text", needed_by="--embed-names")
    try:
        model = library.SentenceTransformer(options.sentence_model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--sentence-model {options.sentence_model} cannot be loaded: {error}") from error
    return {
        name: model.encode([text or "" for text in texts], batch_size=256, normalize_embeddings=True)
        for name, texts in names.items()
    }
