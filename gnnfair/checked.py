"""Settings that refuse a bad value when they are made."""

import math
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from gnnfair.errors import InputError, listing, require

_hints: Any = lru_cache(get_type_hints)  # a search makes thousands of settings

# The original RHGN's names for options that both models have.
_ALIASES = {"data_dir": "data", "n_epoch": "epochs", "max_lr": "learning_rate"}


def option_name(spelling: str) -> str:
    name = spelling.replace("-", "_")
    return _ALIASES.get(name, name)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Checked:
    """Checks each field against its annotation, since Python callers pass no command-line parser."""

    def __post_init__(self) -> None:
        hints = _hints(type(self))
        for field in fields(self):
            object.__setattr__(
                self, field.name, _conform(field.name, getattr(self, field.name), hints[field.name])
            )

    def require_range(
        self,
        names: str,
        low: float,
        high: float = math.inf,
        *,
        open_low: bool = False,
        open_high: bool = False,
    ) -> None:
        bounds = f"{'above' if open_low else 'at least'} {low}"
        if high < math.inf:
            bounds += f" and {'below' if open_high else 'at most'} {high}"
        for name in names.split():
            value = getattr(self, name)
            if value is not None:
                on_open_end = (open_low and value == low) or (open_high and value == high)
                require(
                    low <= value <= high and not on_open_end, f"{flag(name)} must be {bounds}, not {value}."
                )


def _conform(name: str, value: Any, hint: Any) -> Any:
    """Return `value` as the plain type that `hint` names, so that it can be stored as JSON."""
    if get_origin(hint) in (Union, UnionType):
        kinds = [kind for kind in get_args(hint) if kind is not type(None)]
        return value if value is None or len(kinds) > 1 else _conform(name, value, kinds[0])
    if get_origin(hint) is Literal:
        require(
            value in get_args(hint),
            f"{flag(name)} cannot be {value!r}. Choose from: {listing(get_args(hint))}.",
        )
    elif get_origin(hint) is tuple:
        values = value if isinstance(value, list | tuple) else [value]
        return tuple(_conform(name, item, get_args(hint)[0]) for item in values)
    elif hint is str:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    elif hint is bool:
        require(isinstance(value, bool), f"{flag(name)} must be True or False, not {value!r}.")
    elif hint in (int, float):
        kind, words = (Integral, "a whole number") if hint is int else (Real, "a finite number")
        if not isinstance(value, kind) or isinstance(value, bool) or not math.isfinite(value):
            raise InputError(f"{flag(name)} must be {words}, not {value!r}.")
        return hint(value)
    return value
