"""Means over seeds, and differences between variants on the same splits."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from gnnfair.fairness.metrics import FROM_SCORES
from gnnfair.runs.studies import METRICS, NAMES, PERFORMANCE, Record, Variant

ALPHA = 0.05
_PARTS = ("", "_low", "_high", "_sd", "_n")
_COMPARISON = ["data", "first", "second", "attribute", "metric", "seeds", "difference", "low", "high", "p"]
_OF_SCORES = ("auc", *FROM_SCORES)
_SAME_TEST = ("seed", "test_users", "label", "positive_class")


def mean_and_interval(values: NDArray) -> tuple[float, float, float, float, int]:
    """Return the mean of the defined values, its t interval, their standard deviation and their number."""
    values = values[~np.isnan(values)]
    count = len(values)
    mean = float(values.mean()) if count else math.nan
    if count < 2:
        return mean, math.nan, math.nan, math.nan, count
    deviation = float(values.std(ddof=1))
    half = float(special.stdtrit(count - 1, 1 - ALPHA / 2)) * deviation / math.sqrt(count)
    return mean, mean - half, mean + half, deviation, count


def paired_p(differences: NDArray) -> float:
    """Return the two-sided p-value of the t test."""
    count, mean, deviation = len(differences), differences.mean(), differences.std(ddof=1)
    if deviation <= 1e-12:
        # Small test sets can give every seed the same difference. Its signs are then all there is to test.
        return 1.0 if abs(mean) <= 1e-12 else 2.0 ** (1 - count)
    return float(2 * special.stdtr(count - 1, -abs(mean) * math.sqrt(count) / deviation))


def is_steady(losses: int, seeds: int, *, all_clear: bool) -> bool:
    """Whether a group loses too often for chance, or in every run and there by a clear gap."""
    return (losses == seeds and all_clear) or 2 * special.bdtrc(losses - 1, seeds, 0.5) <= ALPHA


def holm(p: NDArray) -> NDArray:
    order = np.argsort(p)
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return corrected.clip(max=1)


def summarise(record: Record, runs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each variant and sensitive attribute."""
    rows = []
    for number, own in runs.groupby("variant"):
        variant, finished = record.variants[number], own[own["error"].isna()]
        for attribute, some in list(finished.groupby("attribute", sort=False)) or [(None, finished)]:
            row: dict[str, Any] = {"variant": number, **variant.names, "attribute": attribute}
            row |= {"seeds": len(some), "failed": len(own) - len(finished)}
            row["collapsed"] = int(some["collapsed"].sum())
            for metric in dict.fromkeys([*record.metrics, *METRICS]):
                figures = mean_and_interval(some[metric].to_numpy())
                row |= {metric + part: value for part, value in zip(_PARTS, figures, strict=True)}
            rows.append(row | {f"{name}_published": value for name, value in variant.published.items()})
    return pd.DataFrame(rows).astype(dict.fromkeys(NAMES, object))


def compare(record: Record, runs: pd.DataFrame) -> pd.DataFrame:
    """Return second minus first, for variants on one data set that differ in one thing.

    Holm's correction counts every row, so the chance of any false finding in the study is 5% at most.
    """
    values = _values(record, runs[runs["error"].isna()])
    rows = []
    for first, second in _pairs(record.variants):
        names = record.variants[first].data, record.variants[first].name, record.variants[second].name
        for (attribute, metric), before in values.get(first, {}).items():
            after = values.get(second, {}).get((attribute, metric), {})
            differences = np.array([after[test] - value for test, value in before.items() if test in after])
            is_same_score = metric in _OF_SCORES and not differences.any()  # as after post-processing
            if len(differences) > 1 and not is_same_score:
                figures = len(differences), *mean_and_interval(differences)[:3], paired_p(differences)
                rows.append((*names, attribute, metric, *figures))
    table = pd.DataFrame(rows, columns=_COMPARISON)
    return table.assign(p_holm=holm(table["p"].to_numpy(float)))


def unpaired(record: Record, finished: pd.DataFrame) -> list[tuple[Variant, Variant]]:
    """Return the pairs that would be compared, had they been tested alike."""
    tests: dict[int, dict[int, tuple]] = {}
    for row in finished.to_dict("records"):
        tests.setdefault(row["variant"], {})[row["seed"]] = tuple(row[name] for name in _SAME_TEST)
    return [
        (record.variants[first], record.variants[second])
        for first, second in _pairs(record.variants)
        if any(tests.get(second, {}).get(seed, test) != test for seed, test in tests.get(first, {}).items())
    ]


def _values(record: Record, finished: pd.DataFrame) -> dict[int, dict[tuple, dict[tuple, float]]]:
    """By variant, (attribute, metric) and test, each defined value."""
    values: dict[int, dict[tuple, dict[tuple, float]]] = {}
    for row in finished.to_dict("records"):
        test = tuple(row[name] for name in _SAME_TEST)
        for metric in record.metrics:
            if not math.isnan(row[metric]):
                column = None if metric in PERFORMANCE else row["attribute"], metric
                values.setdefault(row["variant"], {}).setdefault(column, {})[test] = row[metric]
    return values


def _pairs(variants: list[Variant]) -> Iterator[tuple[int, int]]:
    """A setting that only one of the two has, such as a mitigation's weight, is no second difference."""
    factors = [{"model": one.model, "mitigation": one.mitigation} | one.settings for one in variants]
    for first, second in combinations(range(len(variants)), 2):
        if variants[first].data == variants[second].data:
            other = factors[second]
            if sum(other.get(name, value) != value for name, value in factors[first].items()) == 1:
                yield first, second
