"""Files in a folder, in an archive or in memory, compressed or not, behind one interface."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from gnnfair.errors import InputError, listing, require

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_ARCHIVES = (".zip", *_TARS)
_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx")
_DAMAGE = (
    EOFError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    gzip.BadGzipFile,
    NotImplementedError,
)


@dataclass(frozen=True)
class File:
    place: str
    """Where it is, for messages."""
    size: int
    opener: Callable[[], AbstractContextManager[IO[bytes]]]
    sheet: str | None = None

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(str(path), path.stat().st_size, lambda: path.open("rb"))

    @classmethod
    def holding(cls, content: bytes, place: str) -> "File":
        return cls(place, len(content), partial(io.BytesIO, content))

    def __str__(self) -> str:
        return self.place

    @property
    def name(self) -> str:
        return Path(self.place).name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the bytes as they are stored."""
        with _naming_damage(self), self.opener() as stream:
            yield stream

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    @contextmanager
    def unpacked(self) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
        """Yield the content of a compressed or plain file, and a count of the stored bytes read so far."""
        name = self.name.lower()
        with self.open() as stored, ExitStack() as stack:
            stream = stored
            if name.endswith(_TARS):
                tar = stack.enter_context(tarfile.open(fileobj=stored))
                members = (member for member in tar if member.isfile() and _is_data(member.name))
                first = next(members, None)
                require(first, f"{self} holds no file.")
                stream = tar.extractfile(first)  # type: ignore[arg-type, assignment]
                yield stream, stored.tell
                # Looking for a second file any earlier would decompress the first one twice.
                is_read = not stream.closed and not stream.read(1)
                require(not (is_read and next(members, None)), f"{self} holds several files. Unpack it.")
                return
            if name.endswith(".zip"):
                archive = stack.enter_context(zipfile.ZipFile(stored))
                names = [name for name in archive.namelist() if _is_data(name)]
                require(len(names) == 1, f"{self} must hold one file, not: {listing(names) or 'none'}.")
                stream = stack.enter_context(archive.open(names[0]))
            elif decompress := _DECOMPRESSORS.get(Path(name).suffix):
                stream = stack.enter_context(decompress(stored))
            yield stream, stored.tell


@dataclass(frozen=True)
class Folder:
    place: str
    files: Sequence[File]

    def __str__(self) -> str:
        return self.place

    def matching(self, *patterns: str) -> list[File]:
        """Return the files that match the first pattern that any file matches, in any letter case."""
        for pattern in patterns:
            if found := [file for file in self.files if fnmatchcase(file.name.lower(), pattern.lower())]:
                return found
        return []

    def find(self, name: str) -> File | None:
        """Return the table of this name, however it is saved. A plain file wins over a compressed copy."""
        found = [file for file in self.files if _stem(file.name) == _stem(name)]
        found = [
            file for file in found if not file.name.lower().endswith((*_ARCHIVES, *_DECOMPRESSORS))
        ] or found
        found = [file for file in found if file.name == name] or found
        require(len(found) < 2, f"{self} has {listing(file.name for file in found)}. Keep one of them.")
        return next(iter(found), None)

    def get(self, name: str) -> File:
        if file := self.find(name):
            return file
        raise InputError(f"{self} has no {name}. It has: {listing(f.name for f in self.files) or 'no file'}.")


def open_folder(path: Path, is_wanted: Callable[[Folder], object] = bool) -> Folder:
    """Return the folder or the archive or, if the folder is not what is wanted, its only archive."""
    require(path.exists(), f"There is no folder {path}.")
    if not path.is_dir():
        return _open_archive(path)
    folder = Folder(str(path), [File.at(entry) for entry in sorted(path.iterdir()) if entry.is_file()])
    archives = [file for file in folder.files if file.name.lower().endswith(_ARCHIVES)]
    return _open_archive(path / archives[0].name) if len(archives) == 1 and not is_wanted(folder) else folder


def existing(path: str, flag: str = "") -> File:
    """Return the file at `path`, which may end in #SHEET."""
    found, (workbook, _, sheet) = Path(path).expanduser(), path.rpartition("#")
    if not found.exists() and workbook.lower().endswith(".xlsx"):
        return replace(existing(workbook, flag), sheet=sheet)
    require(found.is_file(), f"{flag}: there is no file {path}." if flag else f"There is no file {path}.")
    return File.at(found)


def _open_archive(path: Path) -> Folder:
    with _naming_damage(path):
        if path.name.lower().endswith(_TARS):
            with tarfile.open(path) as tar:
                found = [(m.name, m.size, partial(_in_tar, path, m)) for m in tar if m.isfile()]
        else:
            require(zipfile.is_zipfile(path), f"{path} is neither a folder nor a whole zip or tar archive.")
            with zipfile.ZipFile(path) as archive:
                found = [(m.filename, m.file_size, partial(_in_zip, path, m)) for m in archive.infolist()]
    found.sort(key=lambda member: member[0])
    return Folder(str(path), [File(f"{path}/{name}", *rest) for name, *rest in found if _is_data(name)])  # type: ignore[arg-type]


@contextmanager
def _in_zip(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        yield stream


@contextmanager
def _in_tar(path: Path, member: tarfile.TarInfo) -> Iterator[Any]:
    with tarfile.open(path) as archive:
        yield archive.extractfile(member)


def _is_data(member: str) -> bool:
    """Leave out folders, and what macOS adds to an archive."""
    return not (member.endswith("/") or PurePosixPath(member).name.startswith("."))


def _stem(name: str) -> str:
    name = name.lower()
    for suffixes in ((*_ARCHIVES, *_DECOMPRESSORS), _TABLES):
        name = name.removesuffix(next((suffix for suffix in suffixes if name.endswith(suffix)), ""))
    return name


@contextmanager
def _naming_damage(place: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{place} is damaged or cut short: {error}") from error
