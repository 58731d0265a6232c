"""What every kind of table offers."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import polars as pl

from gnnfair.errors import InputError, listing, require
from gnnfair.names import find_name

Result = TypeVar("Result")


class Table:
    """Cells are text, unless the file stores numbers. `values` and `ids` say what they mean."""

    def __init__(self, place: object, header: Sequence[str], *, has_header: bool = True) -> None:
        self.place, self.header, self.has_header = place, list(header), has_header

    def __str__(self) -> str:
        return str(self.place)

    @property
    def names(self) -> list[str]:
        """The columns, without nameless ones such as the row numbers that pandas writes."""
        return [name for name in self.header if name]

    def find(self, *spellings: str) -> str | None:
        """Return the header of the first of these that is a column, in any letter case."""
        repeated = [name for name, count in Counter(self.names).items() if count > 1]
        for name in spellings:
            require(find_name(name, repeated) is None, f"{self} has more than one column named {name!r}.")
            if found := find_name(name, self.names):
                return found
        return None

    def column(self, *spellings: str, flag: str = "") -> str:
        require(self.has_header, f"{self} needs a header row that names its columns.")
        if found := self.find(*spellings):
            return found
        prefix = f"{flag}: " if flag else ""
        raise InputError(
            f"{prefix}{self} has no column {spellings[0]!r}. Choose from: {listing(self.names, 40)}."
        )

    def scan(
        self, columns: Mapping[str, str], work: Callable[[pl.DataFrame], Result], whole: Collection[str] = ()
    ) -> Iterator[Result]:
        """Yield what `work` makes of each block of rows, in order. It may run in several threads.

        `columns` maps the names that `work` sees to headers. Those in `whole` come as Int64 from any
        block that holds nothing else, which is faster.
        """
        raise NotImplementedError

    def read(self, columns: Mapping[str, str], whole: Collection[str] = ()) -> pl.DataFrame:
        return self.joined(self.scan(columns, lambda block: block, whole))

    def joined(self, blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
        filled = [block for block in blocks if block.height]
        require(filled, f"{self} has no rows.")
        return pl.concat(filled, how="vertical_relaxed")
