"""Checking what users pass in, with one policy for every entry point."""

import re
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.bins import Cuts, binned, parse_bins
from gnnfair.errors import InputError, listing, require
from gnnfair.fairness.columns import (
    MISSING,
    Column,
    as_column,
    as_series,
    columns_of,
    intersection,
    name_of,
    plain,
)
from gnnfair.fairness.spellings import spelled_alike
from gnnfair.names import find_name, folded, places_among

FEWEST_PEOPLE = 10
"""A value that rests on fewer people is shown, and decides nothing."""
MAX_LEVELS = 1000
MAX_GROUPS = 100_000
MISSING_LEVEL = "(missing)"
MissingGroups = Literal["error", "drop", "keep"]
BinOption: TypeAlias = Mapping[Hashable, float | str | Sequence[float]] | str | Sequence[str] | None
_MAX_EVIDENT_GROUPS = 20
_AGE = re.compile(r"(^|[\W_])age($|[\W_])")


@dataclass(frozen=True, eq=False)
class Rows:
    """Some of the input's rows, such as those that the policy on missing groups keeps."""

    kept: NDArray | slice
    dropped: int

    @classmethod
    def of(cls, mask: NDArray) -> "Rows":
        dropped = len(mask) - int(np.count_nonzero(mask))
        return cls(mask if dropped else slice(None), dropped)

    def __call__(self, values: Any) -> Any:
        return None if values is None else values[self.kept]

    def restored(self, values: NDArray, fill: object) -> NDArray:
        """Return a value for every row of the input."""
        whole = np.full(len(values) + self.dropped, fill, values.dtype)
        whole[self.kept] = values
        return whole


EVERY_ROW = Rows(slice(None), 0)


def encode(values: Any, what: str) -> tuple[NDArray[np.intp], list[Any]]:
    """Return codes, -1 where a value is missing, and the sorted values that they stand for."""
    column = as_column(values, what)
    require_few(column, what, MAX_LEVELS)
    return column.codes.astype(np.intp), column.levels


def encode_groups(
    sensitive: Any, missing: MissingGroups, what: str
) -> tuple[NDArray[np.intp], list[Hashable]]:
    """Encode one column, or the intersections of a frame's columns. A dropped row gets -1."""
    parts = [(what, column) for column in code_attributes(columns_of(sensitive, what)).values()]
    columns, rows = settle_missing(parts, missing)
    groups = as_groups(columns, what)
    return rows.restored(groups.codes.astype(np.intp), MISSING), groups.levels


def code_attributes(
    sensitive: Any,
    bins: BinOption = None,
    missing_values: Iterable[Hashable] = (),
    as_they_are: Container[Hashable] = (),
) -> dict[Hashable, Column]:
    """Code each column of groups. A quantity is cut where `bins` says, and is refused without that.

    The columns `as_they_are` may hold any numbers.
    """
    columns, coded = columns_of(sensitive, "sensitive"), {}
    cuts = cuts_by_column(bins, list(columns))
    for name, values in columns.items():
        if isinstance(values, Column):
            coded[name] = values
            continue
        series = as_series(values, _called(name))
        coded[name] = without_values(as_column(series, _called(name)), missing_values)
        if name in cuts:
            coded[name] = _in_bins(coded[name], name, cuts[name])
        elif getattr(series.dtype, "ordered", False):
            coded[name] = _in_order(coded[name], list(map(plain, series.cat.categories)))
        elif name not in as_they_are and not isinstance(series.dtype, pd.CategoricalDtype):
            _refuse_quantity(coded[name].levels, name)
            require_one_spelling(coded[name], name)
    return coded


def without_values(column: Column, missing_values: Any) -> Column:
    """Make these values missing, whether they are given as text or as numbers."""
    is_one = isinstance(missing_values, str) or not isinstance(missing_values, Iterable)
    marks = [missing_values] if is_one else list(missing_values)
    if not marks:
        return column
    is_kept = np.equal(places_among(column.levels, marks), MISSING)
    levels = [level for level, kept in zip(column.levels, is_kept, strict=True) if kept]
    return column.renumbered(np.where(is_kept, is_kept.cumsum() - 1, MISSING), levels)


def policy_for(missing_groups: MissingGroups, missing_values: Any) -> MissingGroups:
    """Whoever names the values that mean missing knows that some are, and needs no error to say so."""
    return (
        "drop" if missing_groups == "error" and np.size(np.array(missing_values, object)) else missing_groups
    )


def attribute_name(columns: Iterable[Hashable]) -> str:
    """The columns of an array have numbers, or no name at all."""
    names = [name for name in columns if isinstance(name, str) and name != "sensitive"]
    return " & ".join(names) or "group"


def _called(name: Hashable) -> str:
    return "The sensitive attribute" + ("" if name == "sensitive" else f" {name!r}")


def cuts_by_column(bins: BinOption, names: list[Hashable]) -> dict[Hashable, Cuts]:
    if isinstance(bins, Mapping):
        bins = [f"{name}={','.join(map(str, np.atleast_1d(cuts)))}" for name, cuts in bins.items()]
    found = {}
    for wanted, cuts in parse_bins([] if bins is None else list(map(str, np.atleast_1d(bins)))).items():
        name = find_name(wanted, names)
        name = "sensitive" if name is None and "sensitive" in names else name  # a column without a name
        require(name is not None, f"--bin (bins) names {wanted}, which is not among {listing(names)}.")
        found[name] = cuts
    return found


def _in_order(column: Column, order: list[Any]) -> Column:
    places = {level: place for place, level in enumerate(order)}
    ranks = np.argsort(np.argsort([places[level] for level in column.levels]))
    return column.renumbered(ranks, sorted(column.levels, key=places.__getitem__))


def _in_bins(column: Column, name: Hashable, cuts: Cuts) -> Column:
    numbers = pd.to_numeric(pd.Series(column.levels, dtype=object), errors="coerce").to_numpy(float)
    strays = [level for level, number in zip(column.levels, numbers, strict=True) if np.isnan(number)]
    require(not strays, f"For --bin (bins), {name} must be numbers, and it holds {listing(strays, 3)}.")
    cut = binned(pd.Series(np.append(numbers, np.nan)[column.codes], name=name), cuts)
    return Column(cut.codes, list(cut.categories))


def _refuse_quantity(levels: list[Any], name: Hashable) -> None:
    """Each single year of age is a small group, in which even a wide gap looks like chance."""
    if len(levels) <= _MAX_EVIDENT_GROUPS or not all(isinstance(level, Real) for level in levels):
        return
    are_codes = (
        all(type(one) is int for one in levels) and -1 <= levels[0] <= 1 and levels[-1] < 2 * len(levels)
    )
    column = "COLUMN" if name == "sensitive" else name
    require(
        are_codes and not _AGE.search(folded(name)),
        f"{_called(name)} has {len(levels):,} different values from {levels[0]:g} to {levels[-1]:g}, and "
        f"looks like a quantity. Cut it into groups with --bin {column}={levels[len(levels) // 2]:g} or "
        f"--bin {column}=q4 (bins). If the numbers are codes, give --categorical {column}, or in Python a "
        "pandas categorical.",
    )


def require_one_spelling(groups: Column, name: Hashable) -> None:
    """A group that is split in two hides its gap. A few stray rows are a small group, and decide nothing."""
    if next(spelled_alike(groups.levels), None) is None:
        return
    sizes = np.bincount(groups.codes[groups.codes != MISSING], minlength=len(groups.levels))
    large = (level for level, size in zip(groups.levels, sizes, strict=True) if size >= FEWEST_PEOPLE)
    for first, second in spelled_alike(large, code_length=2):
        raise InputError(
            f"{_called(name)} has {first!r} and {second!r}, which look like two spellings of one group. "
            "Spell them alike. If they differ, name the column with --categorical, or in Python give a "
            "pandas categorical."
        )


def settle_groups(
    sensitive: Any,
    factors: list[tuple[str, Column]],
    policy: MissingGroups,
    min_size: int,
    repeats: NDArray | None,
    known: Sequence[Hashable] = (),
) -> tuple[Column, list[Column], Rows]:
    """Return the groups and the factors of the rows that count. Groups under `min_size` are dropped.

    The `known` groups are listed even if no row has them.
    """
    require_whole("min_group_size", min_size, 1)
    attributes = [(_called(name), column) for name, column in code_attributes(sensitive).items()]
    columns, rows = settle_missing([*attributes, *factors], policy)
    groups, others = as_groups(columns[: len(attributes)], known=known), columns[len(attributes) :]
    if min_size == 1:
        return groups, others, rows
    is_large = np.bincount(groups.codes, rows(repeats)) >= min_size
    require(is_large.sum() > 1, f"Fewer than two groups have {min_size:,} rows: there is nothing to compare.")
    kept = is_large[groups.codes]
    return (
        groups.subset(kept),
        [column.subset(kept) for column in others],
        Rows.of(rows.restored(kept, False)),
    )


def settle_missing(columns: list[tuple[str, Column]], policy: MissingGroups) -> tuple[list[Column], Rows]:
    """Refuse rows that lack a value in any of these columns, drop them, or make a value of the lack."""
    require_choice("missing_groups", policy, get_args(MissingGroups))
    complete, settled = np.ones(len(columns[0][1].codes), bool), []
    for what, column in columns:
        if column.codes.min(initial=0) == MISSING:
            lacks = column.codes == MISSING
            require(
                policy != "error",
                f"{what} is missing in {lacks.sum():,} of {len(lacks):,} rows. "
                "Fill it in, or leave those rows out with --missing-groups drop (missing_groups='drop').",
            )
            if policy == "keep":
                codes = np.where(lacks, len(column.levels), column.codes.astype(np.int32))
                column = Column(codes, [*column.levels, MISSING_LEVEL])
            else:
                complete &= ~lacks
        settled.append(column)
    require(complete.any(), "Every row lacks a group, so none is left.")
    rows = Rows.of(complete)
    return [column.subset(rows.kept) for column in settled], rows


def as_groups(
    columns: list[Column], what: str = "The sensitive attribute", known: Sequence[Hashable] = ()
) -> Column:
    groups = intersection(columns)
    if len(known):
        present = set(map(name_of, groups.levels))
        absent = (group for group in dict.fromkeys(map(plain, known)) if name_of(group) not in present)
        groups = Column(groups.codes, [*groups.levels, *absent])
    is_like_an_id = len(groups.levels) > 0.9 * len(groups.codes)
    require_few(groups, what, MAX_LEVELS if is_like_an_id else MAX_GROUPS)
    names = [name_of(group) for group in groups.levels]
    require(len(names) > 1, f"{what} has only the group {listing(names)}: there is nothing to compare.")
    require(
        len(set(names)) == len(names),
        f"{what} has different values that read alike, such as 1 and '1'. Give them one type.",
    )
    return groups


def as_numbers(values: Any, what: str) -> NDArray[np.float64]:
    series = as_series(values, what)
    try:
        numbers = series.to_numpy(np.float64, na_value=np.nan)
    except (ValueError, TypeError) as error:
        strays = (pd.to_numeric(series.astype(object), errors="coerce").isna() & series.notna()).to_numpy()
        if not strays.any():
            raise InputError(f"{what} must hold numbers: {error}.") from error
        raise InputError(
            f"{what} must hold numbers, and does not {in_rows(strays)}: {series.iloc[strays.argmax()]!r}."
        ) from error
    if not (is_finite := np.isfinite(numbers)).all():
        raise InputError(f"{what} is missing or infinite {in_rows(~is_finite)}.")
    return numbers


def as_weights(values: Any, *, are_counts: bool) -> NDArray[np.float64] | None:
    if values is None:
        require(not are_counts, "--weights-are-counts (weights_are_counts) needs weights.")
        return None
    weights = as_numbers(values, "The weight")
    if weights.min() < 0:
        raise InputError(f"The weight is negative {in_rows(weights < 0)}.")
    require(1e-100 < weights.max() < 1e100, f"The largest weight is {weights.max():g}. Rescale the weights.")
    require(
        not are_counts or (weights == weights.round()).all(), "Weights that are counts must be whole numbers."
    )
    return weights


def in_rows(mask: NDArray) -> str:
    return f"in {mask.sum():,} of {len(mask):,} rows, first in row {mask.argmax() + 1:,}"


def require_few(column: Column, what: str, limit: int) -> None:
    require(
        len(column.levels) <= limit,
        f"{what} has {len(column.levels):,} different values, over the limit of {limit:,}. Put them in bins.",
    )


def require_choice(name: str, value: object, choices: Any) -> None:
    require(value in choices, f"{name} cannot be {value!r}. Choose from: {listing(choices)}.")


def require_whole(name: str, value: object, low: int, high: float = np.inf) -> None:
    bounds = f"of {low:,} or more" if high == np.inf else f"from {low:,} to {high:,}"
    require(
        isinstance(value, Integral) and low <= int(value) <= high,
        f"{name} must be a whole number {bounds}, not {value!r}.",
    )


def require_aligned(**inputs: Any) -> None:
    """Refuse inputs that cannot be paired row by row. A dict stands for its columns."""
    columns: dict[str, Any] = {}
    for name, values in inputs.items():
        if isinstance(values, Mapping):
            columns |= {f"{name}[{key!r}]": column for key, column in values.items()}
        elif values is not None:
            columns[name] = values
    for name, values in columns.items():
        require(
            hasattr(values, "__len__") and not isinstance(values, str) and getattr(values, "ndim", 1),
            f"{name} must hold a value for each row, not one {type(values).__name__}.",
        )
    lengths = {name: len(column) for name, column in columns.items()}
    require(len(set(lengths.values())) == 1, f"The inputs differ in length: {lengths}.")
    require(all(lengths.values()), "There are no rows.")
    indexes = {name: c.index for name, c in columns.items() if isinstance(c, pd.Series | pd.DataFrame)}
    require(
        all(index.equals(next(iter(indexes.values()))) for index in indexes.values()),
        f"{listing(indexes)} have different indexes. Align them, or pass arrays to pair them by position.",
    )
