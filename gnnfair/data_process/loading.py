"""Finding the files that a source means, and reading them."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gnnfair.checked import flag
from gnnfair.data_process import prepared
from gnnfair.data_process.arrays import TABLE_SUFFIX
from gnnfair.data_process.files import File, Folder, existing, open_folder
from gnnfair.data_process.named.catalogue import DATA_SETS
from gnnfair.data_process.named.loading import (
    data_set_in,
    data_set_of,
    is_matlab,
    load_college,
    load_data_set,
    published_files,
)
from gnnfair.data_process.options import PATHS, SYNTHETIC, Source
from gnnfair.data_process.synthetic import SHAPES, click_graph
from gnnfair.errors import InputError, listing, require
from gnnfair.graph import Graph, UsualTask
from gnnfair.graph.memory import explaining_memory

_NEEDS_ITEMS = "--item-attr and --category need a graph with items."
_USUAL_NAMES = {
    "edge_path": ("user_edge.csv", "edges.csv"),
    "field_path": ("user_field.npy", "*.npy"),
    "labels_path": ("user_labels.csv", "users.csv"),
}


@explaining_memory("The data has to fit in it whole.")
def load_graph(
    source: Source, *, label: str | None = None, expected: Sequence[str] = (), prefers_items: bool = False
) -> Graph:
    """`label` and the `expected` columns help to find the target file and the tables' headers."""
    has_paths = any(getattr(source, name) for name in PATHS)
    require(
        not (source.graph and has_paths),
        "--graph names RHGN's file and the paths name CatGCN's. Give one or the other.",
    )
    folder = None
    if source.data is not None or not has_paths:
        found = _find(source)
        if isinstance(found, Graph):
            require(
                not (has_paths or source.graph), "--graph and the file paths are for the original's files."
            )
            return _with_attributes(found, source)
        folder = found
    if folder is not None and not has_paths and (file := _graph_file(folder, source.graph, prefers_items)):
        from gnnfair.data_process.rhgn_files import read_rhgn_files  # imports torch

        graph = read_rhgn_files(folder, file, item_attr=source.item_attr, category=source.category)
        return replace(graph, usual=replace(graph.usual, is_of_study=True))
    require(not (source.item_attr or source.category), _NEEDS_ITEMS)
    return _catgcn_files(source, folder, label or UsualTask.label, expected or UsualTask.sens_attr)


def _find(source: Source) -> Graph | Folder:
    """Return the graph that `--data` names, or the folder of the original's files."""
    data = source.data or SYNTHETIC[0]
    if source.data is None or source.data_set in SYNTHETIC:
        return replace(click_graph(SHAPES[data]), name=f"the {data} graph")
    if name := source.data_set:
        return load_data_set(name, published_files(name, download=source.download))
    path = Path(data)
    require(
        path.exists(),
        f"--data: there is no folder {data}. The names are {listing([*DATA_SETS, *SYNTHETIC])}.",
    )
    if is_matlab(path.name) and path.is_file():
        return load_college(File.at(path))
    if name := data_set_of(path):
        return load_data_set(name, open_folder(path.parent))
    folder = open_folder(path, lambda own: _is_ready(own) or data_set_in(own))
    if prepared.is_prepared(folder):
        return prepared.load(folder, str(folder)).graph
    name = None if _is_ready(folder) else data_set_in(folder)
    return load_data_set(name, folder) if name else folder


def _is_ready(folder: Folder) -> bool:
    return prepared.is_prepared(folder) or bool(folder.matching("*.npy", "*.pkl"))


def _with_attributes(graph: Graph, source: Source) -> Graph:
    if not (source.item_attr or source.category):
        return graph
    items = graph.items
    if items is None:
        raise InputError(_NEEDS_ITEMS)
    kept = source.item_attr or tuple(items.attributes)
    require(set(kept) <= set(items.attributes), f"--item-attr: choose from {listing(items.attributes)}.")
    parts = {
        kind: {name: part for name, part in getattr(items, kind).items() if name in kept}
        for kind in ("attributes", "tables", "values")
    }
    category = source.category or (items.category if items.category in kept else kept[0])
    return replace(graph, items=replace(items, category=category, **parts))  # type: ignore[arg-type]


def _graph_file(folder: Folder, name: str | None, prefers_items: bool) -> File | None:
    files = folder.matching("G*.pkl")
    if name is not None:
        named = folder.matching(glob.escape(name.removesuffix(".pkl")) + ".pkl")
        require(
            named,
            f"--graph: {folder} has no {name}.pkl. It has: {listing(f.name for f in files) or 'no graph'}.",
        )
        return named[0]
    if not files or (_candidates(folder, "*.npy") and not prefers_items):
        return None
    require(
        len(files) == 1,
        f"{folder} has several graphs: {listing(f.name for f in files)}. Pick one with --graph.",
    )
    return files[0]


def _candidates(folder: Folder, *patterns: str) -> list[File]:
    """Return the matching files that may be CatGCN's."""
    return [file for file in folder.matching(*patterns) if not file.name.endswith(TABLE_SUFFIX)]


def _catgcn_files(source: Source, folder: Folder | None, label: str, expected: Sequence[str]) -> Graph:
    def find(name: str) -> File:
        if path := getattr(source, name):
            return existing(path, flag(name))
        if folder is None:
            raise InputError(f"Give {flag(name)} too, or --data with the folder that holds the rest.")
        found = _candidates(folder, *_USUAL_NAMES[name])
        require(
            found,
            f"{folder} has no graph.json, no G*.pkl and no {_USUAL_NAMES[name][0]}. "
            f"Build a graph with `gnnfair prepare`, or name the file with {flag(name)}.",
        )
        require(
            len(found) == 1,
            f"{folder} has {listing(file.name for file in found)}. Pick one with {flag(name)}.",
        )
        return found[0]

    from gnnfair.data_process.catgcn_files import read_catgcn_files  # imports polars

    edges, fields, labels = map(find, _USUAL_NAMES)
    targets = folder.matching(f"user_{glob.escape(label)}.csv") if folder is not None else []
    target = find("target_path") if source.target_path else next(iter(targets), None)
    return read_catgcn_files(
        edges=edges, fields=fields, labels=labels, target=target, label=label, expected=expected
    )
