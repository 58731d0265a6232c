"""The original RHGN's prepared files: a DGL graph, and a table of vectors for each item attribute."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from gnnfair.data_process.arrays import TABLE_SUFFIX, read_npy
from gnnfair.data_process.dgl_pickle import read_dgl_pickle
from gnnfair.data_process.files import File, Folder
from gnnfair.data_process.torch_files import as_array, load_restricted
from gnnfair.data_process.typed_graph import to_graph
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.graph import Graph

# The original's Pokec files name their tables unlike their columns.
_POKEC_COLUMNS = {"compl": "completion", "lang": "language", "hobbies": "hobby"}


def read_rhgn_files(
    folder: Folder, graph_file: File, *, item_attr: Sequence[str], category: str | None
) -> Graph:
    """The items hold labels too, so a column is a feature only if it has a table or is in `item_attr`."""
    typed = read_dgl_pickle(graph_file)
    _, item = typed.node_types()
    columns = list(typed.nodes[item].columns) if item else []
    files = _table_files(folder, columns)
    names = list(item_attr) or [name for name in columns if name in files]
    require(
        names or not columns,
        f"No item column of {graph_file} has a table <column>{TABLE_SUFFIX} beside it. "
        f"Add the tables, or name the features with --item-attr. The columns are: {listing(columns)}.",
    )
    return to_graph(
        typed, {name: _read_vectors(files[name]) if name in files else None for name in names}, category
    )


def _table_files(folder: Folder, columns: Collection[str]) -> dict[str, File]:
    files = {}
    for file in folder.matching(f"*{TABLE_SUFFIX}"):
        stem = file.name[: -len(TABLE_SUFFIX)]
        column = stem if stem in columns else _POKEC_COLUMNS.get(stem, stem)
        if column in columns:
            files[column] = file
        else:
            warn(f"{file} is not used: the items have no column {stem!r}.")
    return files


def _read_vectors(file: File) -> NDArray:
    """The original saves these with torch, despite their name. NumPy's own format is read too."""
    with file.open() as stream:
        is_numpy = stream.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
    try:
        if is_numpy:
            return read_npy(file).astype(np.float32)
        return as_array(load_restricted(file, "a table of vectors", {})).astype(np.float32)
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{file} is not a table of vectors.") from error
