"""Features that give a label or a group away."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gnnfair.errors import warn
from gnnfair.fairness.factors import as_factor, fine_bins
from gnnfair.graph import Graph, keyed
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.neighbours import click_matrix
from gnnfair.training.task import Task

GIVEAWAY = 0.95
_MAX_USERS, _MAX_BINS = 20_000, 100


@dataclass(frozen=True)
class Clue:
    feature: str
    strength: float
    """The balanced accuracy of guessing from this feature alone, for users whom the guess has not seen."""


def find_giveaways(graph: Graph, features: Mapping[str, pd.Series], task: Task) -> dict[str, str]:
    """Return, for the label and each sensitive column, a feature that all but fixes it in training."""
    targets = {task.label: task.labels} | {name: pd.factorize(c)[0] for name, c in task.sensitive.items()}
    found = {}
    for name, ranked in clues(graph, features, targets, task.splits["train"]).items():
        if ranked and ranked[0].strength >= GIVEAWAY:
            found[name] = ranked[0].feature
            warn(f"The model can read {name} off a feature: {found[name]} determines it.")
    return found


def clues(
    graph: Graph, columns: Mapping[str, pd.Series], targets: Mapping[str, NDArray], rows: NDArray
) -> dict[str, list[Clue]]:
    """Rank the columns and the graph's categories by what each tells of each target, whose -1 is unknown."""
    found: dict[str, list[Clue]] = {}
    shuffled = rows[np.argsort(keyed.keys(graph.users.index[rows], seed=0, purpose="clues"))]
    clicks = _clicks(graph)
    for target, classes in targets.items():
        some = shuffled[classes[shuffled] >= 0][:_MAX_USERS]
        classes = np.unique(classes[some], return_inverse=True)[1]
        ranked = [
            Clue(name, _strength(codes, classes))
            for name, codes in _coded(graph, columns, some)
            if name != target
        ]
        if clicks is not None:
            ranked.append(_best_category(graph, clicks[some], classes))
        found[target] = sorted(ranked, key=lambda clue: -clue.strength) if classes.any() else []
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


def _best_category(graph: Graph, clicks: sparse.csr_array, classes: NDArray) -> Clue:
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
    return Clue(f"a click on {items.category} {name}", _strength(has_clicked[[best]].toarray()[0], classes))
