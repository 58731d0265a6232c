"""Files in a folder or in a zip archive, behind one interface."""

import io
import zipfile
from fnmatch import fnmatchcase
from importlib.resources.abc import Traversable
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from gnnfair.errors import InputError, require

File = Traversable
TABLE_SUFFIX = "_feature.npy"  # of RHGN's attribute tables


def open_folder(path: Path) -> File:
    """Return the folder, the zip archive, or the only zip archive of a folder that holds no data itself."""
    if path.is_dir():
        archives = matching(path, "*.zip")
        if len(archives) != 1 or matching(path, "*.npy", "*.pkl"):
            return path
        path = path / archives[0].name
    try:
        folder = zipfile.Path(path)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is neither a folder nor a whole zip archive.") from error
    inside = [entry for entry in folder.iterdir() if entry.name != "__MACOSX"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def matching(folder: File, *patterns: str) -> list[File]:
    """Return the files that match the first pattern that any file matches, in any letter case."""
    files = sorted((entry for entry in folder.iterdir() if entry.is_file()), key=lambda entry: entry.name)
    for pattern in patterns:
        if found := [file for file in files if fnmatchcase(file.name.lower(), pattern.lower())]:
            return found
    return []


def existing(path: str, flag: str) -> Path:
    require(Path(path).is_file(), f"{flag}: there is no file {path}.")
    return Path(path)


def read_npy(file: File) -> NDArray:
    try:
        return np.lib.format.read_array(io.BytesIO(file.read_bytes()), allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError) as error:
        raise InputError(f"{file} is not a whole NumPy array of numbers: {error}") from error
