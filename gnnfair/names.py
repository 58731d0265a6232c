"""Matching the names that users type to those in their files."""

from collections.abc import Iterable
from typing import TypeVar
from unicodedata import normalize

Name = TypeVar("Name")
# An id's ending left by a detour through floats. Three zeros stay, since 1.000 may be a thousand.
FLOAT_ENDING = r"^(-?\d+)[.,](?:00?|0{4,})$"


def folded(name: object) -> str:
    """Ignore letter case, outer spaces, space or underscore between words, and how accents are stored."""
    return "_".join(normalize("NFC", str(name)).casefold().split())


def value_key(value: object) -> str:
    """What two spellings of one category share."""
    return folded(int(value) if isinstance(value, float) and value.is_integer() else value)


def find_name(wanted: str, names: Iterable[Name]) -> Name | None:
    """Return the exact match or, without one, the only match up to `folded`."""
    names = list(names)
    matches = [name for name in names if str(name) == wanted] or [
        name for name in names if folded(name) == folded(wanted)
    ]
    return matches[0] if len(matches) == 1 else None
