"""MovieLens 100K and 1M: a rating is a click, and a film's category is its set of genres."""

import csv
import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress

from gnnfair.data_process.files import File
from gnnfair.data_process.named.catalogue import DataSet
from gnnfair.data_process.recipes import own_tables
from gnnfair.data_process.recipes.options import TableOptions
from gnnfair.data_process.tables.values import require_numbers
from gnnfair.errors import require
from gnnfair.graph import Graph, UsualTask

# The order of the flags in u.item.
_GENRES = [
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama",
    "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western",
]  # fmt: skip
# Both releases can be cut here: 1M gives only the first year of an age band.
_OLDER_FROM = 35
# The files have no header. By name, the separator and the columns.
_LAYOUTS = {
    "u.user": ("|", ["user", "age", "gender", "occupation", "zip_code"]),
    "u.item": ("|", ["item", "title", "release", "video_release", "address", *_GENRES]),
    "u.data": ("\t", ["user", "item", "rating", "time"]),
    "users.dat": ("::", ["user", "gender", "age", "occupation", "zip_code"]),
    "movies.dat": ("::", ["item", "title", "genres"]),
    "ratings.dat": ("::", ["user", "item", "rating", "time"]),
}


def read(data_set: DataSet, files: Mapping[str, File]) -> Graph:
    tables = {role: _with_header(file, *_LAYOUTS[data_set.files[role]]) for role, file in files.items()}
    options = TableOptions(user_id="user", item_id="item", category="genres", item_attr=("item",))
    graph = own_tables.build(tables, options).graph
    require_numbers(graph.users["age"], f"In {files['users']}")
    return replace(
        graph,
        users=graph.users.drop(columns="zip_code").assign(
            bin_age=(graph.users["age"] >= _OLDER_FROM).astype("int64")
        ),
        usual=UsualTask(label=data_set.label, sens_attr=(data_set.sens_attr,)),
        legend={"bin_age": {"0": f"under {_OLDER_FROM}", "1": f"{_OLDER_FROM} and over"}},
    )


def _with_header(file: File, separator: str, columns: list[str]) -> File:
    with file.unpacked() as (stream, _):
        text = stream.read().decode("latin-1").replace('"', "'").replace(separator, "\t")
    if _GENRES[0] in columns:
        columns, text = ["item", "genres"], "".join(_genres(text, file, len(columns)))
    return File.holding(("\t".join(columns) + "\n" + text).encode(), f"{file} (under a header)")


def _genres(text: str, file: File, width: int) -> Iterator[str]:
    for cells in filter(None, csv.reader(io.StringIO(text), delimiter="\t")):
        require(
            len(cells) == width, f"{file}: the row of item {cells[0]} has {len(cells)} cells, not {width}."
        )
        yield f"{cells[0]}\t{'|'.join(compress(_GENRES, (flag == '1' for flag in cells[-len(_GENRES) :])))}\n"
