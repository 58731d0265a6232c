"""Claiming a result's place, and making the result appear there whole.

A result grows in `<out>.partial`, under a lock, and is renamed to `out` when it is finished. So what is at
`out` is always complete, two commands never share a place, and the next claim clears what a killed one left.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from gnnfair.errors import InputError, require
from gnnfair.forks import require_polars

_LOCK, _STAGE, _REPLACED, _CHECKPOINT = "lock", "staged", "replaced", "checkpoint.safetensors"


class TakenError(InputError):
    """Another result has this place."""


@dataclass(frozen=True)
class Workspace:
    """A claimed place."""

    out: Path
    is_file: bool = False
    replaces: bool = False

    @property
    def folder(self) -> Path:
        return self.out.with_name(self.out.name + ".partial")

    @property
    def checkpoint(self) -> Path:
        return self.folder / _CHECKPOINT

    def publish(self, write: Callable[[Path], object]) -> None:
        """Have `write` fill an empty folder or, for a claimed file, write one. Then move that to `out`."""
        stage = self.folder / _STAGE
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        draft = stage / self.out.name if self.is_file else stage
        write(draft)
        for file in filter(Path.is_file, stage.rglob("*")):
            _flush(file)
        self._require_free()
        if not self.is_file and self.out.exists():
            self.out.rename(self.folder / _REPLACED)
        draft.replace(self.out)
        self.checkpoint.unlink(missing_ok=True)

    def _require_free(self) -> None:
        if self.is_file:
            if self.out.is_dir() or (self.out.exists() and not self.replaces):
                raise TakenError(f"{self.out} already exists. Choose another --out.")
        elif not self.replaces:
            require_free(self.out)

    def _recover(self) -> None:
        """Put back what was being replaced, if its successor never arrived."""
        if (replaced := self.folder / _REPLACED).exists() and not self.out.exists():
            replaced.rename(self.out)
        shutil.rmtree(replaced, ignore_errors=True)


@contextmanager
def claim(
    out: Path, *, numbered: bool = False, resumes: bool = False, replaces: bool = False
) -> Iterator[Workspace]:
    """Hold the directory `out` or, if `numbered`, the first free one of out, out-2, out-3 and so on.

    Only a caller that `resumes` may take a place where an interrupted job's checkpoint waits.
    """
    require_polars()  # now, and not when the work is done
    for number in count(1):
        place = out if number == 1 else out.with_name(f"{out.name}-{number}")
        workspace = Workspace(place.expanduser().resolve(), replaces=replaces)
        try:
            release = _lock(workspace, resumes)
            break
        except TakenError:
            if not numbered:
                raise
    try:
        yield workspace
    finally:
        release()


@contextmanager
def claim_file(out: Path, *, replaces: bool = False) -> Iterator[Workspace]:
    workspace = Workspace(out.expanduser().resolve(), is_file=True, replaces=replaces)
    release = _lock(workspace, resumes=False)
    try:
        yield workspace
    finally:
        release()


def _lock(workspace: Workspace, resumes: bool) -> Callable[[], None]:
    """Take the place, and return what gives it up."""
    from filelock import FileLock, Timeout  # it imports asyncio, which a command without --out is spared

    folder = workspace.folder
    workspace._require_free()
    folder.mkdir(parents=True, exist_ok=True)
    ours = (_LOCK, _STAGE, _REPLACED)
    if any(entry.name not in ours and not entry.name.endswith(_CHECKPOINT) for entry in folder.iterdir()):
        raise TakenError(f"{folder} holds files that are no part of a run. Choose another --out.")
    lock = FileLock(folder / _LOCK)

    def release() -> None:
        workspace._recover()
        if not workspace.checkpoint.exists():
            shutil.rmtree(folder, ignore_errors=True)  # under the lock, so that no newer claim loses files
        lock.release()
        with suppress(OSError):
            folder.rmdir()  # Windows keeps a lock's file until it is released

    try:
        lock.acquire(blocking=False)
    except (Timeout, FileNotFoundError) as error:
        raise TakenError(f"Another process is writing {workspace.out}. Choose another --out.") from error
    try:
        workspace._recover()
        workspace._require_free()  # the last holder may have finished meanwhile
        if workspace.checkpoint.exists() and not resumes:
            raise TakenError(
                f"An interrupted run is waiting to become {workspace.out}. Choose another --out, "
                f"or delete {folder}."
            )
    except BaseException:
        release()
        raise
    return release


def require_free(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise TakenError(f"{out} already exists, and a run never overwrites anything. Choose another --out.")
    require(out.resolve() != Path.cwd(), "--out cannot be the current folder. Name a new one.")


def run_name(identity: dict[str, Any], digits: int = 8) -> str:
    """The same command gets the same name, and so finds its interrupted run."""
    digest = hashlib.sha256(to_json(identity).encode()).hexdigest()
    return re.sub(r"\W+", "-", f"{identity['model']}-seed{identity['seed']}-{digest[:digits]}")


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    """Write a file of a result that is already held, so that a reader finds the old one or the new one."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        write(draft)
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_text(path: Path, content: str) -> None:
    replace_file(path, lambda draft: draft.write_text(content, encoding="utf-8"))


def to_json(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False, default=str) + "\n"


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
