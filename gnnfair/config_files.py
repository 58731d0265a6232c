"""Reading options from a TOML, YAML or JSON file."""

import json
import os
import re
import tomllib
from collections import Counter
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import yaml

from gnnfair.errors import InputError, listing, require

# These options name a column or one of its values, so yes and no are words there, whatever YAML 1.1 says.
_NAMING = (
    *("label", "sens_attr", "with_feature", "without_feature", "split"),
    *("positive_class", "unlabelled", "missing_values"),
)


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """JSON and YAML would keep the last of two tables of one name, and say nothing."""
    repeated = [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]
    require(not repeated, f"it has {listing(repeated)} twice.")
    return dict(pairs)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        _without_repeats([(str(name.value), None) for name, _ in node.value])
        for name, value in node.value:
            if str(name.value).lower().replace("-", "_") in _NAMING:
                for word in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    word.tag = word.tag.replace(":bool", ":str")
        return super().construct_mapping(node, deep)


# PyYAML follows YAML 1.1, in which 1e-3 is text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789"
)


def _read_yaml(text: str) -> Any:
    """Given a stream, an error does not quote the line, which may hold a token."""
    return yaml.load(StringIO(text), _Loader)


_READERS: dict[str, Any] = {
    ".toml": tomllib.loads,
    ".json": partial(json.loads, object_pairs_hook=_without_repeats),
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
