"""Label leakage and proxies: features that give a label or a group away."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gnnfair import keyed
from gnnfair.fairness.factors import as_factor, fine_bins
from gnnfair.graph import Graph
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.neighbours import click_matrix
from gnnfair.training.columns import is_copy

DETERMINES = 0.95
"""The balanced accuracy from which a feature is said to determine a column."""
# An amount can be an honest predictor and still be this strong, which a copy with a few mistakes cannot.
_AMOUNT_DETERMINES, _FEW_VALUES = 0.99, 20
# The few values of a rare class or a mostly empty column may part the classes by chance.
_ORDERS_TO_RULE_OUT_LUCK = 10_000
_MAX_USERS, _MAX_BINS = 20_000, 100


@dataclass(frozen=True)
class Proxy:
    feature: str
    strength: float
    """The balanced accuracy of guessing from this feature alone, for users whom the guess has not seen."""


def label_leaks(
    features: Mapping[str, pd.Series], ranked: list[Proxy], labels: NDArray, rows: NDArray
) -> list[str]:
    """Return the features that are the label in another form. `ranked` has their strengths on these rows."""
    strengths, found = {proxy.feature: proxy.strength for proxy in ranked}, []
    for name, column in features.items():
        is_amount = pd.api.types.is_numeric_dtype(column)
        strength = strengths.get(name, 0)
        if (
            strength >= _AMOUNT_DETERMINES
            or (strength >= DETERMINES and not (is_amount and column.iloc[rows].nunique() > _FEW_VALUES))
            or (is_amount and _is_cut_into(column, labels, rows))
            or is_copy(column, pd.Series(labels, copy=False), rows)
        ):
            found.append(name)
    return found


def _is_cut_into(column: pd.Series, labels: NDArray, rows: NDArray) -> bool:
    """Whether thresholds part the classes without a mistake. A small table hides that from `proxies`."""
    everyone = column.to_numpy(float, na_value=np.nan)
    for some in (rows[:: max(len(rows) // 200, 1)], rows):  # a sample rules nearly every column out
        known = some[~np.isnan(everyone[some])]
        order = known[np.argsort(everyone[known])]
        is_step, sizes = np.diff(labels[order]) != 0, np.bincount(labels[order])
        if is_step.sum() >= max(np.count_nonzero(sizes), 1) or (np.diff(everyone[order])[is_step] == 0).any():
            return False
    n_orders = math.lgamma(len(order) + 1) - sum(math.lgamma(size + 1) for size in sizes)
    return n_orders >= math.log(_ORDERS_TO_RULE_OUT_LUCK)


def proxies(
    graph: Graph, columns: Mapping[str, pd.Series], targets: Mapping[str, NDArray], rows: NDArray
) -> dict[str, list[Proxy]]:
    """Rank the columns and the graph's categories by what each tells of each target, whose -1 is unknown."""
    found: dict[str, list[Proxy]] = {}
    shuffled = rows[np.argsort(keyed.keys(graph.users.index[rows], seed=0, purpose="clues"))]
    clicks = _clicks(graph)
    for target, classes in targets.items():
        some = shuffled[classes[shuffled] >= 0][:_MAX_USERS]
        classes = np.unique(classes[some], return_inverse=True)[1]
        ranked = [
            Proxy(name, _strength(codes, classes))
            for name, codes in _coded(graph, columns, some)
            if name != target
        ]
        if clicks is not None:
            ranked.append(_best_category(graph, clicks[some], classes))
        found[target] = sorted(ranked, key=lambda proxy: -proxy.strength) if classes.any() else []
    return found


def _coded(graph: Graph, columns: Mapping[str, pd.Series], rows: NDArray) -> Iterator[tuple[str, NDArray]]:
    for name, column in columns.items():
        if pd.api.types.is_numeric_dtype(column):
            yield name, as_factor(column.iloc[rows], name, fine_bins(len(rows), _MAX_BINS)).codes
        else:
            yield name, pd.factorize(column.iloc[rows])[0]
    if graph.fields is not None:
        yield from ((f"field {number}", codes) for number, codes in enumerate(graph.fields[rows].T))
    if graph.items is not None and graph.items.are_users:
        yield from ((name, codes[rows]) for name, codes in graph.items.attributes.items())


def _strength(codes: NDArray, classes: NDArray) -> float:
    """Guess the class that is commonest, for its size, among the other half's users of the same value."""
    codes, sizes = pd.factorize(codes)[0], np.bincount(classes)
    shape, halves = (codes.max() + 1, len(sizes)), (slice(0, None, 2), slice(1, None, 2))
    is_right = np.empty(len(codes))
    for seen, unseen in (halves, halves[::-1]):
        counts = np.bincount(codes[seen] * shape[1] + classes[seen], minlength=shape[0] * shape[1]).reshape(
            shape
        )
        shares = counts / sizes
        is_best = shares == shares.max(axis=1, keepdims=True)
        is_right[unseen] = (is_best / is_best.sum(axis=1, keepdims=True))[codes[unseen], classes[unseen]]
    return float(np.mean(np.bincount(classes, is_right) / sizes))


def _clicks(graph: Graph) -> sparse.csr_array | None:
    """Return the user-item matrix, if items have categories."""
    items = graph.items
    if items is None or items.are_users or items.category is None or not items.relations:
        return None
    return click_matrix(items, graph.n_users)


def _best_category(graph: Graph, clicks: sparse.csr_array, classes: NDArray) -> Proxy:
    """Of the categories, the one whose being clicked differs most between the classes."""
    items, n_rows = graph.items, len(classes)
    assert items is not None
    assert items.category is not None
    category = items.attributes[items.category]
    users, clicked = clicks.nonzero()
    has_clicked = incidence(category[clicked], users, (category.max(initial=0) + 1, n_rows)).astype(np.int32)
    members = incidence(np.arange(n_rows), classes, (n_rows, classes.max() + 1)).astype(np.int32)
    best = int(np.ptp((has_clicked @ members).toarray() / np.bincount(classes), axis=1).argmax())
    value = items.values[items.category][best] if items.category in items.values else best
    name = graph.legend.get(items.category, {}).get(str(value), value)
    return Proxy(f"a click on {items.category} {name}", _strength(has_clicked[[best]].toarray()[0], classes))
