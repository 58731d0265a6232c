"""users.csv, with the types that CSV does not keep."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.errors import InputError
from gnnfair.runs.record import USERS, read_written, to_json

TYPES = "users.json"
_TEXT = "text"


def storable(users: pd.DataFrame) -> pd.DataFrame:
    """Spell out what would be read back as text, so that a run in memory equals its directory."""
    odd = [name for name, column in users.items() if _type_of(column) == _TEXT]
    return users.assign(
        **{
            name: users[name].astype(object).map(str, na_action="ignore")
            for name in odd
            if not _is_text(users[name])
        }
    )


def write_users(users: pd.DataFrame, folder: Path) -> None:
    from gnnfair.runs.table_files import write_table

    write_table(users, folder / USERS)
    types = {
        name: {"type": _type_of(column), "categorical": isinstance(column.dtype, pd.CategoricalDtype)}
        for name, column in users.items()
    }
    (folder / TYPES).write_text(to_json(types), encoding="utf-8")


def read_users(folder: Path) -> pd.DataFrame | None:
    """Return None for a run without users.csv. Without users.json the types are guessed."""
    if not (folder / USERS).is_file():
        return None
    try:
        types = json.loads((folder / TYPES).read_bytes()) if (folder / TYPES).is_file() else {}
        as_text = [name for name, kind in types.items() if not _is_plain_number(kind["type"])]
        users = read_written(folder / USERS, as_text, skip_blank_lines=False)
        typed = {name: _typed(users[name], kind["type"], kind["categorical"]) for name, kind in types.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{USERS} or {TYPES} in {folder} is damaged: {error}") from error
    return pd.DataFrame(typed, copy=False) if types else users


def _values(column: pd.Series) -> pd.Index:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return column.cat.categories if is_categorical else pd.Index(column.dropna().unique())


def _is_text(column: pd.Series) -> bool:
    return _values(column).inferred_type in ("string", "empty")


def _type_of(column: pd.Series) -> str:
    kind: Any = column.dtype if column.dtype.kind != "O" else _values(column).infer_objects().dtype
    if kind.kind in "iub" and column.hasnans:
        return "boolean" if kind.kind == "b" else "UInt64" if kind.kind == "u" else "Int64"
    return str(kind) if kind.kind in "iufbM" else _TEXT


def _is_plain_number(kind: str) -> bool:
    return kind.startswith(("int", "uint")) or kind == "float64"


def _typed(column: pd.Series, kind: str, is_categorical: bool) -> pd.Series:
    if kind in ("bool", "boolean"):
        column = column.astype(object).map({"True": True, "False": False})
    if kind != _TEXT and column.dtype != kind:
        column = (column if _is_plain_number(kind) else column.astype(object)).astype(kind)
    return column.astype("category") if is_categorical else column
