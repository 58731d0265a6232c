"""Finding the files that a source means, and reading them."""

import glob
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gnnfair.checked import flag
from gnnfair.data_process.catgcn_files import read_catgcn_files
from gnnfair.data_process.files import TABLE_SUFFIX, File, existing, matching, open_folder
from gnnfair.data_process.options import PATHS, SYNTHETIC, Source
from gnnfair.data_process.synthetic import SHAPES, click_graph
from gnnfair.errors import InputError, listing, require
from gnnfair.graph import Graph

_USUAL_NAMES = {
    "edge_path": ("user_edge.csv", "edges.csv"),
    "field_path": ("user_field.npy", "*.npy"),
    "labels_path": ("user_labels.csv", "users.csv"),
}


def load_graph(
    source: Source, *, label: str = "", expected: Sequence[str] = (), prefers_items: bool = False
) -> Graph:
    """`label` and the `expected` columns help to find the target file and the tables' headers."""
    has_paths = any(getattr(source, name) for name in PATHS)
    if source.data in SYNTHETIC or (source.data is None and not has_paths):
        require(not (has_paths or source.graph), "--graph and the file paths need --data to be a folder.")
        return _synthetic(source)
    folder = None
    if source.data is not None:
        require(
            Path(source.data).exists(),
            f"--data: there is no folder {source.data}. The built-in graphs are {listing(SYNTHETIC)}.",
        )
        folder = open_folder(Path(source.data))
    require(
        not (source.graph and has_paths),
        "--graph names RHGN's file and the paths name CatGCN's. Give one or the other.",
    )
    try:
        if (
            folder is not None
            and not has_paths
            and (file := _graph_file(folder, source.graph, prefers_items))
        ):
            from gnnfair.data_process.rhgn_files import read_rhgn_files  # imports torch

            return read_rhgn_files(folder, file, item_attr=source.item_attr, category=source.category)
        require(
            not (source.item_attr or source.category), "--item-attr and --category need a graph with items."
        )
        return _catgcn_files(source, folder, label, expected)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"The archive in {source.data} is damaged: {error}.") from error


def _synthetic(source: Source) -> Graph:
    name = source.data or SYNTHETIC[0]
    graph = click_graph(SHAPES[name])
    assert graph.items is not None
    attributes = graph.items.attributes
    require(set(source.item_attr) <= set(attributes), f"--item-attr: choose from {listing(attributes)}.")
    chosen = {column: attributes[column] for column in source.item_attr or attributes}
    return replace(
        graph,
        items=replace(graph.items, attributes=chosen, category=source.category),
        name=f"the {name} graph",
    )


def _graph_file(folder: File, name: str | None, prefers_items: bool) -> File | None:
    files = matching(folder, "G*.pkl")
    if name is not None:
        named = matching(folder, glob.escape(name.removesuffix(".pkl")) + ".pkl")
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


def _candidates(folder: File, *patterns: str) -> list[File]:
    """Return the matching files that may be CatGCN's."""
    return [file for file in matching(folder, *patterns) if not file.name.endswith(TABLE_SUFFIX)]


def _catgcn_files(source: Source, folder: File | None, label: str, expected: Sequence[str]) -> Graph:
    def find(name: str) -> File:
        if path := getattr(source, name):
            return existing(path, flag(name))
        if folder is None:
            raise InputError(f"Give {flag(name)} too, or --data with the folder that holds the rest.")
        found = _candidates(folder, *_USUAL_NAMES[name])
        require(
            found, f"{folder} has no G*.pkl and no {_USUAL_NAMES[name][0]}. Name the file with {flag(name)}."
        )
        require(
            len(found) == 1,
            f"{folder} has {listing(file.name for file in found)}. Pick one with {flag(name)}.",
        )
        return found[0]

    edges, fields, labels = map(find, _USUAL_NAMES)
    targets = matching(folder, f"user_{glob.escape(label)}.csv") if folder is not None else []
    target = find("target_path") if source.target_path else next(iter(targets), None)
    return read_catgcn_files(
        edges=edges, fields=fields, labels=labels, target=target, label=label, expected=expected
    )
