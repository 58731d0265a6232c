"""What every kind of table offers."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import TypeVar

import polars as pl

from gnnfair.data_process.tables.values import decimal_mark_of
from gnnfair.errors import InputError, listing, require
from gnnfair.forks import require_polars
from gnnfair.names import find_name

Result = TypeVar("Result")
_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean|summe|gesamt|合计|总计):?", re.IGNORECASE)
_ROWS_SEEN = 1000


class Table:
    """Cells are text, unless the file stores numbers. `values` and `ids` say what they mean."""

    def __init__(self, place: object, header: Sequence[str], *, has_header: bool = True) -> None:
        require_polars()
        self.place, self.header, self.has_header = place, list(header), has_header
        self._compared: set[str] = set()
        self._decimal_marks: list[str | None] = []

    def __str__(self) -> str:
        return str(self.place)

    @property
    def names(self) -> list[str]:
        """The columns, without nameless ones such as the row numbers that pandas writes."""
        return [name for name in dict.fromkeys(self.header) if name]

    def find(self, *spellings: str) -> str | None:
        """Return the header of the first of these that is a column, in any letter case."""
        for name in spellings:
            if found := find_name(name, self.names):
                if self.header.count(found) > 1 and found not in self._compared:
                    self._require_equal_copies(found)
                return found
        return None

    def _require_equal_copies(self, name: str) -> None:
        apart = copy(self)
        apart.header = [f"{one} ({place})" for place, one in enumerate(self.header)]
        copies = {new: new for new, old in zip(apart.header, self.header, strict=True) if old == name}
        first, *others = apart.read(copies).cast(pl.String)
        require(
            all(map(first.equals, others)),
            f"{self} has more than one column named {name!r}, and they differ. Rename or remove one.",
        )
        self._compared.add(name)

    def column(self, *spellings: str, flag: str = "") -> str:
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

    def decimal_mark(self) -> str | None:
        """Return the mark that the first rows show, if any. It settles what a cell such as 45,781 means."""
        if not self._decimal_marks:
            blocks = self.scan({name: name for name in self.names}, lambda block: block.head(_ROWS_SEEN))
            self._decimal_marks.append(decimal_mark_of(next(blocks)))
        return self._decimal_marks[0]

    def require_no_totals(self, last_row: Sequence[str], occurrences: Callable[[str], int]) -> None:
        """Refuse a last row of a word such as Total and numbers, unless the word is a value of other rows."""
        word, *rest = [cell for cell in map(str.strip, last_row) if cell] or [""]
        is_totals = _TOTAL.fullmatch(word) and not any(re.search(r"[^\W\d_eE]", cell) for cell in rest)
        if is_totals and occurrences(word) == 1:
            raise InputError(f"{self} ends with a row of totals: {listing([word, *rest], 6)}. Remove it.")

    def joined(self, blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
        filled = [block for block in blocks if block.height]
        require(filled, f"{self} has no rows.")
        return pl.concat(filled, how="vertical_relaxed")
