"""Matching the names that users type to those in their files."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar
from unicodedata import normalize

Name = TypeVar("Name")
# An id's ending left by a detour through floats. Three zeros stay, since 1.000 may be a thousand.
FLOAT_ENDING = r"^(-?\d+)[.,](?:00?|0{4,})$"
_PEOPLE = "user person applicant candidate customer client patient employee student member borrower subject"
PERSON_IDS = ("id", "uid", *(f"{who}{joint}id" for who in _PEOPLE.split() for joint in ("_", "")))
"""The columns of a table that say who a row is about."""
FEWEST_IDS = 20
"""A column with fewer values, which repeat, holds categories and no people."""
SPLITS = ("train", "val", "test")
_SPLIT_SPELLINGS = {"training": "train", "testing": "test", "valid": "val", "validation": "val", "dev": "val"}


def folded(name: object) -> str:
    """Ignore letter case, outer spaces, space or underscore between words, and how accents are stored."""
    return "_".join(normalize("NFC", str(name)).casefold().split())


def metric_key(name: object) -> str:
    """What the spellings of a metric share, such as Equal-Opportunity and equal_opportunity."""
    return folded(name).replace("-", "_")


def split_name(value: object) -> str:
    return _SPLIT_SPELLINGS.get(folded(value), folded(value))


def value_key(value: object) -> str:
    """What two spellings of one category share."""
    return folded(int(value) if isinstance(value, float) and value.is_integer() else value)


def places_among(values: Iterable[Hashable], known: Sequence[Hashable]) -> list[int]:
    """Return each category's place among the known ones, however it is spelled, or -1.

    >>> places_among(["b", " B", 1.0, "1.0", "c"], ["1", "b"])
    [1, 1, 0, 0, -1]
    """
    keys = (lambda value: value, str, lambda value: re.sub(FLOAT_ENDING, r"\1", value_key(value)))
    lookups = [(key, {key(value): place for place, value in enumerate(known)}) for key in keys]
    return [
        next((places[key(value)] for key, places in lookups if key(value) in places), -1) for value in values
    ]


def find_name(wanted: str, names: Iterable[Name]) -> Name | None:
    """Return the exact match or, without one, the only match up to `folded`."""
    names = list(names)
    matches = [name for name in names if str(name) == wanted] or [
        name for name in names if folded(name) == folded(wanted)
    ]
    return matches[0] if len(matches) == 1 else None
