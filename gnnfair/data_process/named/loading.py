"""A named data set as a graph: its files are fetched on request, and it is built once for each content."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

from platformdirs import user_cache_path

from gnnfair.data_process import prepared, progress
from gnnfair.data_process.files import File, Folder, open_folder
from gnnfair.data_process.fingerprint import fingerprint
from gnnfair.data_process.named.catalogue import DATA_SETS, DERIVED
from gnnfair.errors import InputError, listing, require
from gnnfair.graph import Graph

_TIMEOUT_SECONDS = 30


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


def data_set_of(file: Path) -> str | None:
    """Return the name of the data set whose table of users this is. A user's own income.csv is none."""
    for name, data_set in DATA_SETS.items():
        if file.name == data_set.files["users"] and file.is_file():
            folder = open_folder(file.parent)
            absent = {part for part in data_set.files.values() if not folder.find(part)}
            if not absent or (absent <= DERIVED and data_set.label.encode() in file.read_bytes()):
                return name
    return None


def load_data_set(name: str, folder: Folder) -> Graph:
    files = {
        role: folder.get(file)
        for role, file in DATA_SETS[name].files.items()
        if file not in DERIVED or folder.find(file)
    }
    if is_matlab(files["users"].name):
        return load_college(files["users"])
    place = cache_folder() / "graphs" / f"{name}-{fingerprint(files, {'name': name})}"
    with suppress(OSError, InputError):  # absent, damaged or still being written, which its checksums show
        return prepared.load(open_folder(place), name).graph
    graph = replace(_build(name, files), name=name)
    with suppress(OSError):  # a cache that cannot be written only costs time
        place.mkdir(parents=True, exist_ok=True)
        prepared.save(prepared.Prepared(graph), place)
    return graph


def is_matlab(name: str) -> bool:
    return name.lower().endswith(".mat")


def load_college(file: File) -> Graph:
    """Reading it is as quick as reading a cached copy would be."""
    from gnnfair.data_process.named.facebook import read_college  # imports scipy.io

    return read_college(file)


def _build(name: str, files: Mapping[str, File]) -> Graph:
    from gnnfair.data_process.named import readers  # imports polars

    return (readers.read_movielens if "clicks" in files else readers.read_linked_table)(
        DATA_SETS[name], files
    )


def cache_folder() -> Path:
    return Path(os.environ.get("GNNFAIR_CACHE") or user_cache_path("gnnfair")).expanduser()


def published_files(name: str, *, download: bool) -> Folder:
    folder = cache_folder() / "downloads" / name
    files: list[File] = []
    for address, checksum in DATA_SETS[name].downloads.items():
        path = folder / unquote(address.rpartition("/")[2])
        if not (path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == checksum):
            require(
                download,
                f"{name} is {'damaged in' if path.exists() else 'not in'} the cache. Add --download "
                f"(download=True) to fetch {address}, or give --data the folder that holds its files.",
            )
            mirror = os.environ.get("GNNFAIR_MIRROR")
            _fetch(f"{mirror.rstrip('/')}/{quote(path.name)}" if mirror else address, checksum, path)
        files += open_folder(path).files if path.suffix == ".zip" else [File.at(path)]
    return Folder(str(folder), files)


def _fetch(address: str, checksum: str, path: Path) -> None:
    import pooch

    downloader = pooch.HTTPDownloader(
        progressbar=_Bar(path.name), chunk_size=1 << 16, timeout=_TIMEOUT_SECONDS
    )
    try:
        pooch.retrieve(address, f"sha256:{checksum}", path.name, path.parent, downloader=downloader)
    except OSError as error:
        raise InputError(f"{address} could not be downloaded: {error}") from error
    except ValueError as error:
        raise InputError(
            f"{address} is not the published file, so it was not kept: its checksum differs."
        ) from error


class _Bar:
    """What pooch needs of a progress bar."""

    def __init__(self, name: str) -> None:
        self.name, self.total, self.done = name, 0, 0

    def update(self, count: int) -> None:
        self.done += count
        progress.report(self.name, self.done, max(self.total, self.done))

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
