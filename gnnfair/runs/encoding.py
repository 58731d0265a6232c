"""encoding.json, which a run has if its graph has features or named categories."""

import json
from pathlib import Path

from gnnfair.errors import InputError
from gnnfair.training.encoding import Encoding

_FILE = "encoding.json"


def write_encoding(encoding: Encoding, folder: Path) -> None:
    if encoding != Encoding():
        (folder / _FILE).write_text(json.dumps(vars(encoding), default=str), encoding="utf-8")


def read_encoding(folder: Path, *, needed: bool) -> Encoding:
    if not (needed or (folder / _FILE).exists()):
        return Encoding()
    try:
        return Encoding(**json.loads((folder / _FILE).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / _FILE} is damaged: {error}.") from error
