"""What the names of classes, and of their columns of scores, give away."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from gnnfair.errors import listing, require, warn
from gnnfair.names import folded

_TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}
# A word starts after a separator, unless that is a sign or a decimal point, and as in p1 or probYes.
_WORD_START = re.compile(
    r"(?<=[_\s])|(?<=[^\W_]-)|(?<=\D\.)|(?<=\.)(?=\D)|(?<=[^\W\d_])(?=\d)|(?<=[a-z])(?=[A-Z])"
)


def spelling_key(value: object) -> Hashable:
    """What Low and low share, or 1, 1.0, True and yes."""
    text = folded(value)
    if re.fullmatch(r"[+-]?\d+(\.0*)?", text):
        return int(text.partition(".")[0])
    return float(text) if re.fullmatch(r"[+-]?\d*\.\d+", text) else _TRUTH.get(text, text)


def spelled_alike(values: Iterable[Any], code_length: int = 1) -> Iterator[tuple[str, str]]:
    """Yield the pairs of texts that differ only in letter case, spaces or a final period.

    In codes of up to `code_length` letters, such as a and A, the case counts.
    """
    spellings: dict[str, str] = {}
    for name in (name for name in values if isinstance(name, str)):
        key = name.strip().rstrip(".")
        first = spellings.setdefault(folded(key) if len(key) > code_length else key, name)
        if first != name:
            yield first, name


def evident_positive(classes: Sequence[Any]) -> int | None:
    """Return where the 1, True or yes is, if the only other class is its opposite."""
    keys = [spelling_key(name) for name in classes] if len(classes) == 2 else []
    return keys.index(1) if set(keys) in ({0, 1}, {-1, 1}) else None


class Spellings:
    """Finds a value in a list, however it is spelled."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._exact = {str(value): index for index, value in enumerate(values)}
        self._alike: dict[Hashable, int | None] = {}
        for index, key in enumerate(map(spelling_key, values)):
            self._alike[key] = None if key in self._alike else index

    def find(self, text: str) -> int | None:
        return self._exact.get(text, self._alike.get(spelling_key(text)))

    def ending(self, name: str) -> int | None:
        """Find the value that a name ends in. The longest wins, so p_very_high is not high's."""
        starts = [0, *(match.start() for match in _WORD_START.finditer(name))]
        found = (self.find(name[start:]) for start in starts)
        return next((index for index in found if index is not None), None)

    def occur_in(self, name: str) -> bool:
        words = re.split(r"[\W_]+", _WORD_START.sub(" ", name))
        return any(self.find(word) is not None for word in words)


def score_order(columns: list[str], classes: list[Any]) -> list[int]:
    """Return where each class's column is: by name or, if no name suggests a class, by position."""
    spellings, places = Spellings(classes), list(range(len(classes)))
    owners = [spellings.ending(name) for name in columns]
    if set(owners) == set(places):
        return [owners.index(place) for place in places]
    require(
        set(owners) == {None} and not any(map(spellings.occur_in, columns)),
        f"The names of the scores {listing(columns)} suggest classes, but do not end in one each of "
        f"{listing(classes)}. Name each column score_<class>.",
    )
    pairs = listing(f"{column} for {name}" for column, name in zip(columns, classes, strict=True))
    warn(f"No column of scores names a class, so they are taken by position: {pairs}.")
    return places
