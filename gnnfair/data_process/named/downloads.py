"""The publishers' files, from the cache or, on request, from the network."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

from gnnfair.data_process import progress
from gnnfair.data_process.files import File, Folder, open_folder
from gnnfair.data_process.named.catalogue import DATA_SETS
from gnnfair.errors import InputError, require

_TIMEOUT_SECONDS = 30


def cache_folder() -> Path:
    return Path(os.environ.get("GNNFAIR_CACHE") or user_cache_path("gnnfair")).expanduser()


def published_files(name: str, *, download: bool) -> Folder:
    folder = cache_folder() / "downloads" / name
    files: list[File] = []
    for address, checksum in DATA_SETS[name].downloads.items():
        path = folder / address.rpartition("/")[2]
        if not (path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == checksum):
            require(
                download,
                f"{name} is {'damaged in' if path.exists() else 'not in'} the cache. Add --download "
                f"(download=True) to fetch {address}, or give --data the folder that holds its files.",
            )
            mirror = os.environ.get("GNNFAIR_MIRROR")
            _fetch(f"{mirror.rstrip('/')}/{path.name}" if mirror else address, checksum, path)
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
