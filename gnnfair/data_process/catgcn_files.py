"""The original CatGCN's prepared files: users, their fields and their links."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.data_process.arrays import read_npy
from gnnfair.data_process.edges import read_edges
from gnnfair.data_process.files import File
from gnnfair.data_process.tables import open_table
from gnnfair.data_process.users import ID_COLUMNS, Users, read_users
from gnnfair.errors import listing, require, warn
from gnnfair.graph import Graph, UsualTask, undirected
from gnnfair.graph.adjacency import require_codes
from gnnfair.graph.types import MAX_CODES
from gnnfair.names import find_name


def read_catgcn_files(
    *, edges: File, fields: File, labels: File, target: File | None, label: str, expected: Sequence[str]
) -> Graph:
    """Users numbered 0 to n - 1 own that row of the fields. Other ids take the rows in the table's order."""
    users = _read_users(labels, (label, *expected))
    ids = users.ids
    if ids.are_numbers and (ids.index.min(), ids.index.max()) == (0, len(ids) - 1):
        users = users.sorted()
    table = users.values()
    if target is not None:
        table = _with_target(table, _read_users(target, (label,)).values(), label, f"{target} and {labels}")
    codes = _read_fields(fields)
    require(
        len(codes) == len(table), f"{fields} has {len(codes):,} rows, but {labels} has {len(table):,} users."
    )
    links = undirected(*read_edges(edges, users.ids), n_users=len(table))
    return Graph(users=table, fields=codes, links=links, name=str(labels), usual=UsualTask(is_of_study=True))


def _read_users(file: File, expected: Sequence[str]) -> Users:
    table = open_table(file, (*ID_COLUMNS, *expected))
    require(table.has_header, f"{table} needs a header row that names its columns.")
    return read_users(table, table.find(*ID_COLUMNS) or table.column(table.names[0]))


def _with_target(users: pd.DataFrame, target: pd.DataFrame, label: str, files: str) -> pd.DataFrame:
    require(len(target) == len(users), f"{files} differ in length: {len(target):,} and {len(users):,} users.")
    strays = target.index.difference(users.index, sort=False)
    require(strays.empty, f"{files} hold different users. Only the first has the ids {listing(strays, 5)}.")
    column = find_name(label, target)
    if column is None:
        require(
            target.shape[1] == 1 and find_name(target.columns[0], users) is None,
            f"--label is {label!r}, but the target file holds {listing(target)}.",
        )
        column = target.columns[0]
    name, values = find_name(label, users) or label, target[column].reindex(users.index)
    if name in users and (
        differing := (users[name].astype(str).ne(values.astype(str)) & values.notna()).sum()
    ):
        warn(f"{files} disagree on {name} for {differing} users. The first is used.")
    return users.assign(**{name: values})


def _read_fields(file: File) -> NDArray:
    codes = read_npy(file)
    require(codes.ndim == 2, f"{file} must have shape [users, fields], not {list(codes.shape)}.")
    if codes.dtype.kind == "f" and (codes % 1 == 0).all():
        codes = codes.astype(np.int64)
    require_codes(codes, MAX_CODES, str(file))
    return np.ascontiguousarray(codes, np.int32)
