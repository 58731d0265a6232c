"""Reading options from a TOML, YAML or JSON file."""

import json
import os
import tomllib
from io import StringIO
from pathlib import Path
from typing import Any

import yaml

from gnnfair.errors import InputError, require


def _read_yaml(text: str) -> Any:
    """Given a stream, an error does not quote the line, which may hold a token."""
    return yaml.safe_load(StringIO(text))


_READERS: dict[str, Any] = {
    ".toml": tomllib.loads,
    ".json": json.loads,
    ".yaml": _read_yaml,
    ".yml": _read_yaml,
}


def read_options(path: str | os.PathLike[str]) -> dict[str, Any]:
    file = Path(path).expanduser()
    require(file.is_file(), f"There is no file {path}.")
    require(file.suffix.lower() in _READERS, f"A config is a .toml, .yaml or .json file, not {path}.")
    try:
        options = _READERS[file.suffix.lower()](file.read_text(encoding="utf-8-sig"))
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    require(isinstance(options, dict), f"{path} must hold options as name and value.")
    return options
