"""users.csv: the users' columns that an audit can use, with the types that CSV does not keep."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.errors import InputError
from gnnfair.names import folded
from gnnfair.runs.csv_files import read_written, write_table
from gnnfair.runs.predictions import ID
from gnnfair.runs.store import to_json

USERS, TYPES = "users.csv", "users.json"
RARE = "(rare)"
_TEXT = "text"
_FEW_VALUES, _FEWEST_SHARING, _LONG_NUMBER = 20, 5, 10**8
_PERSONAL = re.compile(
    r"((first|middle|last|full|given|family|user|nick|sur|fore)[_-]?)?name"
    r"|(.*[_-])?(e-?mail|(tele)?phone|mobile|address|ssn|passport|iban)([_-]?(address|number|no))?"
)


def auditable(users: pd.DataFrame) -> pd.DataFrame:
    """Keep what sorts users into groups, and leave out what singles them out.

    Names, addresses and account numbers go. In other text of many values, the rare ones become one.
    """
    kept = {}
    for name, column in users.items():
        if name == ID:
            continue
        is_text = _type_of(column) == _TEXT
        if is_text and not _is_text(column):  # so that a run in memory equals its directory
            column = column.astype(object).map(str, na_action="ignore")
        is_personal = _PERSONAL.fullmatch(folded(name)) or _holds_long_numbers(column)
        if (is_text or is_personal) and len(sizes := column.value_counts()) > _FEW_VALUES:
            common = sizes.index[sizes >= _FEWEST_SHARING]
            if is_personal or len(common) < 2:
                continue
            if len(common) < len(sizes):
                column = column.astype(object).where(column.isin(common) | column.isna(), RARE)
        kept[name] = column
    return pd.DataFrame(kept, index=users.index, copy=False)


def _holds_long_numbers(column: pd.Series) -> bool:
    """Whole numbers of nine digits or more that never repeat are telephone or account numbers."""
    if column.dtype.kind not in "iuf" or not column.count() or column.min() < _LONG_NUMBER / 10:
        return False
    known = column.dropna()
    return bool(
        known.median() >= _LONG_NUMBER and (known % 1 == 0).all() and known.nunique() > 0.9 * len(known)
    )


def write_users(ids: pd.Series, users: pd.DataFrame, folder: Path) -> None:
    table = pd.DataFrame({ID: ids, **users}, copy=False)
    write_table(table, folder / USERS)
    types = {
        name: {"type": _type_of(column), "categorical": isinstance(column.dtype, pd.CategoricalDtype)}
        for name, column in table.items()
    }
    (folder / TYPES).write_text(to_json(types), encoding="utf-8")


def read_users(folder: Path) -> pd.DataFrame | None:
    """Return None for a run without users.csv. Without users.json the types are guessed."""
    if not (folder / USERS).is_file():
        return None
    try:
        types = json.loads((folder / TYPES).read_bytes()) if (folder / TYPES).is_file() else {}
        as_text = [name for name, kind in types.items() if not _is_plain_number(kind["type"])]
        users = read_written(folder / USERS, as_text if types else [ID], skip_blank_lines=False)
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
