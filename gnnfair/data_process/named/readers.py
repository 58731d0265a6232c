"""Reading each data set from its publisher's files."""

import csv
import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.data_process.edges import read_edges
from gnnfair.data_process.files import File
from gnnfair.data_process.named.catalogue import DataSet
from gnnfair.data_process.recipes import own_tables
from gnnfair.data_process.recipes.options import TableOptions
from gnnfair.data_process.tables import open_table
from gnnfair.data_process.tables.values import require_numbers
from gnnfair.data_process.users import read_users
from gnnfair.errors import require
from gnnfair.graph import Graph, UsualTask, undirected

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
_CREDIT_SIMILARITY = 0.7


def read_linked_table(data_set: DataSet, files: Mapping[str, File]) -> Graph:
    """Read a table of users' numbers and the links between them, as NBA, Pokec and German have."""
    apart = [data_set.label, data_set.sens_attr, *data_set.left_out]
    table = open_table(files["users"], apart)
    users = read_users(table, data_set.user_id and table.column(data_set.user_id)).sorted()
    values = users.values([table.column(name) for name in data_set.categorical]).rename(
        columns={table.column(name): name for name in apart}
    )
    for name in values.columns.difference([*apart[1:], *map(table.column, data_set.categorical)]):
        require_numbers(values[name], f"In {table}")
    if data_set.unlabelled is not None:
        label = values[data_set.label].astype("Int64")
        values[data_set.label] = label.mask(label == data_set.unlabelled).clip(upper=1)
    if "edges" in files:
        ends = read_edges(files["edges"], users.ids)
    else:
        ends = _similar_rows(values.drop(columns=[data_set.label, *data_set.left_out]))
    return Graph(
        users=values[apart],
        features=values.drop(columns=apart),
        links=undirected(*ends, n_users=len(values)),
        usual=UsualTask(
            label=data_set.label,
            sens_attr=(data_set.sens_attr,),
            positive_class=data_set.bad_class,
            positive_is="bad" if data_set.bad_class else None,
        ),
    )


def _similar_rows(features: pd.DataFrame) -> tuple[NDArray, NDArray]:
    """NIFTY's rule: link a row to those whose similarity, 1 / (1 + distance), is over 0.7 times its best."""
    from scipy.spatial import KDTree

    points = features.to_numpy(float)
    tree = KDTree(points)
    least = _CREDIT_SIMILARITY * (1 / (1 + tree.query(points, k=2)[0][:, 1]))
    near = tree.query_ball_point(points, 1 / least - 1 + 1e-6)
    sources, targets = np.repeat(np.arange(len(points)), list(map(len, near))), np.concatenate(near)
    is_link = 1 / (1 + np.linalg.norm(points[sources] - points[targets], axis=1)) > least[sources]
    return sources[is_link], targets[is_link]


def read_movielens(data_set: DataSet, files: Mapping[str, File]) -> Graph:
    """A rating is a click, and a film's category is its set of genres."""
    tables = {role: _with_header(file, *_LAYOUTS[data_set.files[role]]) for role, file in files.items()}
    options = TableOptions(
        user_id="user", item_id="item", category="genres", item_attr=("item",), categorical=("occupation",)
    )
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
