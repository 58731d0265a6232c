"""Writing a run all at once, never over another, and picking an interrupted one up."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gnnfair.errors import InputError, require
from gnnfair.runs.record import to_json

_LOCK, _STAGE, _CHECKPOINT = "lock", "staged", "checkpoint.safetensors"


class TakenError(InputError):
    """Another run has this directory."""


@dataclass(frozen=True)
class Workspace:
    """`<out>.partial`, where a run lives until it is whole."""

    out: Path

    @property
    def folder(self) -> Path:
        return self.out.with_name(self.out.name + ".partial")

    @property
    def checkpoint(self) -> Path:
        return self.folder / _CHECKPOINT

    def publish(self, write: Callable[[Path], None]) -> None:
        stage = self.folder / _STAGE
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        write(stage)
        for file in filter(Path.is_file, stage.rglob("*")):
            _flush(file)
        require_free(self.out)
        with suppress(FileNotFoundError):
            self.out.rmdir()
        stage.rename(self.out)
        self.checkpoint.unlink(missing_ok=True)


def run_name(identity: dict[str, Any], digits: int = 8) -> str:
    """The same command gets the same name, and so finds its interrupted run."""
    digest = hashlib.sha256(to_json(identity).encode()).hexdigest()
    return re.sub(r"\W+", "-", f"{identity['model']}-seed{identity['seed']}-{digest[:digits]}")


def require_free(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise TakenError(f"{out} already exists, and a run never overwrites anything. Choose another --out.")
    require(out.resolve() != Path.cwd(), "--out cannot be the current folder. Name a new one.")


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    """Write `path` so that a reader, or a crash, finds the old file or the whole new one."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        write(draft)
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_text(path: Path, content: str) -> None:
    replace_file(path, lambda draft: draft.write_text(content, encoding="utf-8"))


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def claim(out: Path, *, numbered: bool) -> Iterator[Workspace]:
    """Hold `out` or, if `numbered`, the first free one of out, out-2, out-3 and so on."""
    for number in count(1):
        workspace = Workspace((out if number == 1 else out.with_name(f"{out.name}-{number}")).resolve())
        try:
            lock = _lock(workspace)
            break
        except TakenError:
            if not numbered:
                raise
    try:
        yield workspace
    finally:
        lock.release()
        if not workspace.checkpoint.exists():
            shutil.rmtree(workspace.folder, ignore_errors=True)


def _lock(workspace: Workspace) -> FileLock:
    require_free(workspace.out)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    if any(
        entry.name not in (_LOCK, _STAGE) and not entry.name.endswith(_CHECKPOINT)
        for entry in workspace.folder.iterdir()
    ):
        raise TakenError(f"{workspace.folder} holds files that are no part of a run. Choose another --out.")
    lock = FileLock(workspace.folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise TakenError(f"Another process is writing {workspace.out}. Choose another --out.") from error
    return lock
