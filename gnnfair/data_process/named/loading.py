"""A named data set as a graph, built once for each content."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from gnnfair.data_process import prepared
from gnnfair.data_process.files import File, Folder, open_folder
from gnnfair.data_process.fingerprint import fingerprint
from gnnfair.data_process.named.catalogue import DATA_SETS, DERIVED
from gnnfair.data_process.named.downloads import cache_folder
from gnnfair.errors import InputError, listing, require
from gnnfair.graph import Graph


def data_set_in(folder: Folder) -> str | None:
    """Return the name of the data set whose files the folder holds."""
    found = [
        name
        for name, data_set in DATA_SETS.items()
        if all(folder.find(file) or file in DERIVED for file in data_set.files.values())
    ]
    require(
        len(found) < 2,
        f"{folder} holds {listing(found)}. Pick one by its table, as in --data {folder}/"
        + "".join(DATA_SETS[name].files["users"] for name in found[:1]),
    )
    return next(iter(found), None)


def load_data_set(name: str, folder: Folder) -> Graph:
    files = {
        role: folder.get(file)
        for role, file in DATA_SETS[name].files.items()
        if file not in DERIVED or folder.find(file)
    }
    place = cache_folder() / "graphs" / f"{name}-{fingerprint(files, {'name': name})}"
    with suppress(InputError):  # absent or damaged
        return prepared.load(open_folder(place), name).graph
    graph = replace(_build(name, files), name=name)
    with suppress(OSError, InputError):  # a cache that cannot be written only costs time
        prepared.save(prepared.Prepared(graph), place)
    return graph


def _build(name: str, files: Mapping[str, File]) -> Graph:
    from gnnfair.data_process.named import attributed, movielens  # they import polars

    return (movielens if "clicks" in files else attributed).read(DATA_SETS[name], files)
