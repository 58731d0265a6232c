"""The original CatGCN's prepared files: users, their fields and their links."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.data_process.files import File, read_npy
from gnnfair.data_process.tables import as_ids, as_values, read_pairs, read_table
from gnnfair.errors import InputError, listing, require
from gnnfair.graph import Graph, undirected
from gnnfair.graph.adjacency import require_codes
from gnnfair.graph.types import MAX_CODES
from gnnfair.names import find_name

log = logging.getLogger(__name__)

ID_COLUMNS = ("uid", "user_id", "userid", "id")


def read_catgcn_files(
    *, edges: File, fields: File, labels: File, target: File | None, label: str, expected: Sequence[str]
) -> Graph:
    """Users numbered 0 to n - 1 own that row of the fields. Other ids take the rows in the table's order."""
    users = _read_users(labels, (label, *expected))
    if target is not None:
        users = _with_target(users, _read_users(target, (label,)), label, f"{target} and {labels}")
    codes = _read_fields(fields)
    require(
        len(codes) == len(users), f"{fields} has {len(codes):,} rows, but {labels} has {len(users):,} users."
    )
    if users.index.dtype.kind == "i" and (users.index.min(), users.index.max()) == (0, len(users) - 1):
        users = users.sort_index()
    links = undirected(*_read_edges(edges, users.index, labels), n_users=len(users))
    return Graph(users=users, fields=codes, links=links, name=str(labels))


def _read_users(file: File, expected: Sequence[str]) -> pd.DataFrame:
    table = read_table(file, (*ID_COLUMNS, *expected))
    id_column = next(filter(None, (find_name(name, table) for name in ID_COLUMNS)), table.columns[0])
    ids = as_ids(table.pop(id_column))
    require(ids.dtype.kind == "i" or "" not in ids, f"{file} has a row with no {id_column}.")
    require(ids.is_unique, f"User ids repeat in {file}: {listing(ids[ids.duplicated()].unique())}.")
    return pd.DataFrame({name: as_values(table[name]) for name in table}, index=table.index).set_axis(ids)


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
    if name in users and (differing := (users[name].ne(values) & values.notna()).sum()):
        log.warning("%s disagree on %s for %d users. The first is used.", files, name, differing)
    return users.assign(**{name: values})


def _read_fields(file: File) -> NDArray:
    codes = read_npy(file)
    require(codes.ndim == 2, f"{file} must have shape [users, fields], not {list(codes.shape)}.")
    if codes.dtype.kind == "f" and (codes % 1 == 0).all():
        codes = codes.astype(np.int64)
    require_codes(codes, MAX_CODES, str(file))
    return np.ascontiguousarray(codes, np.int32)


def _read_edges(file: File, ids: pd.Index, users_file: File) -> tuple[NDArray, NDArray]:
    is_numbered = ids.equals(pd.RangeIndex(len(ids)))

    def rows_of(ends: pd.Series, known: pd.Index) -> NDArray:
        rows = ends.to_numpy() if is_numbered and ends.dtype.kind == "i" else known.get_indexer(ends)
        if len(rows) and (rows.min() < 0 or rows.max() >= len(ids)):
            stray = ends[(rows < 0) | (rows >= len(ids))].iloc[0]
            require(stray != "", f"{file} has a row with only one id. Is the file cut short?")
            raise InputError(
                f"{file} links the id {stray}, which is out of range: {users_file} has no such user."
            )
        return rows.astype(np.int32)

    def read(*, as_text: bool) -> tuple[NDArray, NDArray]:
        known = pd.Index(ids.map(str), dtype=object) if as_text else ids
        sources, targets = [], []
        for block in read_pairs(file, ("uid1", "uid2"), ids, as_text=as_text):
            if as_text:
                block = block[(block != "").any(axis=1)]
            sources.append(rows_of(block.iloc[:, 0], known))
            targets.append(rows_of(block.iloc[:, 1], known))
        require(sum(map(len, sources)), f"{file} has no rows.")
        return np.concatenate(sources), np.concatenate(targets)

    try:
        if ids.dtype.kind == "i":
            try:
                return read(as_text=False)
            except (InputError, pd.errors.ParserError):
                raise
            except (ValueError, OverflowError):
                pass  # a cell that is no number: reading as text skips its blank row, or names it
        return read(as_text=True)
    except (pd.errors.ParserError, UnicodeError) as error:
        raise InputError(f"{file}: {error}".strip()) from error
