"""The entry point: labels, predictions and groups to gaps."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require
from gnnfair.fairness import rates
from gnnfair.fairness.gaps import Comparison, Gap
from gnnfair.fairness.inputs import MissingGroups, encode, encode_groups, require_aligned


@dataclass(frozen=True, eq=False)
class Audit:
    gaps: dict[str, Gap]
    by_group: pd.DataFrame
    """Sizes, counts and rates: a row a group, or a row a group and class when there are more than two."""
    positive_class: Hashable
    """None with more than two classes."""
    dropped_rows: int

    def __getitem__(self, metric: str) -> Gap:
        return self.gaps[metric]


def audit(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive: Any,
    positive_class: Hashable = None,
    classes: Sequence[Hashable] = (),
    missing_groups: MissingGroups = "error",
    seed: int = 0,
) -> Audit:
    """Compare how the predictions treat the groups.

    `sensitive` is a column, or a frame whose intersections are the groups. Of two classes the later
    in sorted order is positive, unless `positive_class` says otherwise. `classes` adds any that these
    rows lack. The intervals are in closed form, so the result is the same for every `seed`.

    >>> result = audit([1, 0, 1, 0], [1, 1, 1, 0], sensitive=["a", "a", "b", "b"])
    >>> result["statistical_parity"].gap, result["statistical_parity"].highest
    (0.5, 'a')
    >>> result["treatment_equality"].reason
    'group a has no false negative for class 1'
    """
    require(y_true is not None, "y_true is needed.")
    require_aligned(y_true=y_true, y_pred=y_pred, sensitive=sensitive)
    group_codes, groups = encode_groups(sensitive, missing_groups, "The sensitive attribute")
    labels, predictions, names = _encode_classes(y_true, y_pred, classes)
    kept = group_codes >= 0
    counts = rates.Counts.tally(labels[kept], predictions[kept], group_codes[kept], (len(names), len(groups)))

    if len(names) > 2:
        require(positive_class is None, f"A positive class needs two classes, and there are {len(names)}.")
        compared = list(range(len(names)))
    else:
        positive_class = names[-1] if positive_class is None else positive_class
        require(
            positive_class in names, f"There is no class {positive_class!r}. Choose from: {listing(names)}."
        )
        compared = [names.index(positive_class)]
    comparison = Comparison(counts, names, groups, compared)
    return Audit(comparison.gaps(), _by_group(comparison), positive_class, int((~kept).sum()))


def _encode_classes(y_true: Any, y_pred: Any, extra: Sequence[Any]) -> tuple[NDArray, NDArray, list[Any]]:
    scores = np.asarray(y_pred)
    require(
        scores.dtype.kind != "f"
        or not (scores % 1 > 0).any()
        or np.isin(scores, [*np.unique(y_true), *extra]).all(),
        "y_pred holds scores, not classes. Apply a threshold first.",
    )
    (labels, true_names), (predictions, predicted_names) = encode(y_true, "y_true"), encode(y_pred, "y_pred")
    for name, codes in (("y_true", labels), ("y_pred", predictions)):
        require((codes >= 0).all(), f"{name} is missing in {(codes < 0).sum():,} rows.")
    found = {*true_names, *predicted_names, *extra}
    require(
        len({isinstance(name, str) for name in found}) == 1,
        f"The classes mix text and numbers: {listing(sorted(map(repr, found)))}.",
    )
    names = sorted(found)
    require(len(names) > 1, f"Every label and prediction is {names[0]}. Name the other class in `classes`.")
    index = {name: code for code, name in enumerate(names)}
    return (
        np.array([index[name] for name in true_names])[labels],
        np.array([index[name] for name in predicted_names])[predictions],
        names,
    )


def _by_group(comparison: Comparison) -> pd.DataFrame:
    counts, compared = comparison.counts, comparison.compared
    columns = {
        "size": counts.size,
        "base_rate": (counts.tp + counts.fn) / counts.size,
        "selection_rate": rates.selection_rate(counts).value,
        "tpr": rates.true_positive_rate(counts).value,
        "fpr": rates.false_positive_rate(counts).value,
        "fnr": rates.false_negative_rate(counts).value,
        "accuracy": np.broadcast_to(counts.tp.sum(axis=0) / counts.size[0], counts.tp.shape),
        **vars(counts),
    }
    index = pd.Index(comparison.groups, name="group", tupleize_cols=False)
    if len(compared) > 1:
        index = pd.MultiIndex.from_product([index, comparison.classes], names=["group", "class"])
    return pd.DataFrame({name: values[compared].T.ravel() for name, values in columns.items()}, index=index)
