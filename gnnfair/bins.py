"""Cutting a continuous column into named bins."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from gnnfair.errors import InputError, require

Cuts = int | list[float]
"""A number of parts of equal size, or the values at which a new bin starts."""
_NUMBER = r"-?\d+(?:\.\d+)?"
_BIN_NAME = re.compile(
    rf"<(?P<end>{_NUMBER})|>=(?P<start>{_NUMBER})|\[(?P<low>{_NUMBER}), (?P<high>{_NUMBER})\)"
)


def parse_bins(given: Sequence[str]) -> dict[str, Cuts]:
    bins: dict[str, Cuts] = {}
    for text in given:
        name, _, cuts = text.rpartition("=")
        try:
            parsed = int(cuts[1:]) if cuts.lower().startswith("q") else [*map(float, cuts.split(","))]
        except ValueError:
            parsed = 0
        if not name or not (2 <= parsed <= 1000 if isinstance(parsed, int) else np.isfinite(parsed).all()):
            raise InputError(f"--bin takes COLUMN=30,50 or COLUMN=q4, not {text!r}.")
        is_rising = isinstance(parsed, int) or (np.diff(parsed) > 0).all()
        require(
            is_rising and not re.search(r",0\d", cuts),
            f"--bin takes rising values, with decimal points and no marks between thousands, not {cuts!r}.",
        )
        bins[name] = parsed
    return bins


def binned(column: pd.Series, cuts: Cuts) -> pd.Categorical:
    """A value on a cut goes to the upper bin. The names sort as the bins do when there are two."""
    require(pd.api.types.is_numeric_dtype(column), f"For --bin, {column.name} must be numbers.")
    numbers = column.to_numpy(float, na_value=np.nan)
    known = numbers[~np.isnan(numbers)]
    require(len(known), f"--bin: {column.name} is empty.")
    if isinstance(cuts, int):
        quantiles = np.quantile(known, np.arange(1, cuts) / cuts, method="higher")
        # A cut at the smallest value would leave an empty bin, so the next value takes its place.
        cuts = np.unique(np.maximum(quantiles, known.min(initial=np.inf, where=known > known.min()))).tolist()
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, side="right"))
    require(
        codes.max() > codes.min(initial=len(cuts), where=codes >= 0),
        f"--bin puts everyone in one bin: {column.name} runs from {known.min():g} to {known.max():g}.",
    )
    shown = [np.format_float_positional(cut, trim="-") for cut in cuts]
    names = [f"<{shown[0]}", *(f"[{low}, {high})" for low, high in pairwise(shown)), f">={shown[-1]}"]
    return pd.Categorical.from_codes(codes, names).remove_unused_categories()


def in_named_bins(column: pd.Series, names: Sequence[object]) -> pd.Series:
    """Put numbers in the bins that `binned` gave these names. Anything else stays as it is.

    >>> in_named_bins(pd.Series([18, 40, 65]), ["<40", ">=40"]).tolist()
    ['<40', '>=40', '>=40']
    """
    bins = [found for name in names if (found := _BIN_NAME.fullmatch(str(name)))]
    if not bins:
        return column
    numbers, named = pd.to_numeric(column.astype(object), errors="coerce"), column.astype(object)
    for found in bins:
        low, high = found["start"] or found["low"] or "-inf", found["end"] or found["high"] or "inf"
        named = named.mask((numbers >= float(low)) & (numbers < float(high)), found[0])
    return named
