"""The key of a built graph: everything that could change it, so that a stored copy is never stale."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from gnnfair.data_process.files import File

if TYPE_CHECKING:
    from gnnfair.data_process.tables import Source
    from gnnfair.data_process.tables.frames import Frame

_BYTES_AT_A_TIME = 1 << 26  # large, since a thread waits for its turn after each


def fingerprint(files: Mapping[str, "Source"], settings: Mapping[str, Any]) -> str:
    """Hash the files' content, the settings, and the code that reads them."""
    code = sorted(Path(__file__).parent.rglob("*.py"))
    parts = [
        settings,
        {
            role: [_digest(file), file.sheet] if isinstance(file, File) else _frame_digest(file)
            for role, file in files.items()
        },
        [path.read_text("utf-8") for path in code],
    ]
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def _digest(file: File) -> str:
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(min(file.size + 1, _BYTES_AT_A_TIME)))
    with file.open() as stream:
        while count := stream.readinto(buffer):  # type: ignore[attr-defined]
            digest.update(buffer[:count])
    return digest.hexdigest()


def _frame_digest(frame: "Frame") -> list[object]:
    texts = (frame.cells(name).to_frame().write_csv(include_header=False).encode() for name in frame.header)
    return [frame.header, *map(xxhash.xxh3_128_hexdigest, texts)]
