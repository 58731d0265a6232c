"""A tree model's files in a run."""

import json
from pathlib import Path

from gnnfair.errors import InputError
from gnnfair.models.trees.profiler import Profiler
from gnnfair.models.trees.tree import Tree

MODEL, RULES = "model.json", "rules.txt"


def write_trees(profiler: Profiler, folder: Path) -> None:
    (folder / MODEL).write_text(
        json.dumps(profiler.to_data(), allow_nan=False, default=str), encoding="utf-8"
    )
    if isinstance(profiler.model, Tree):
        (folder / RULES).write_text(profiler.rules() + "\n", encoding="utf-8")


def read_trees(folder: Path) -> Profiler:
    try:
        return Profiler.from_data(json.loads((folder / MODEL).read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {folder / MODEL}: {error}") from error
