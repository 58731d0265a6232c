"""What to learn, from whom, and whom to test on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require, warn
from gnnfair.fairness.classes import unlabelled_mark
from gnnfair.fairness.inputs import encode, encode_groups
from gnnfair.graph import Graph, keyed
from gnnfair.names import SPLITS, find_name
from gnnfair.training.columns import named_column, with_usual_task
from gnnfair.training.options import TaskOptions

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Task:
    label: str
    classes: list[Any]
    positive: int | None
    """The code of the positive class, if there are two."""
    labels: NDArray
    """A class code for each user, or UNLABELLED."""
    splits: dict[str, NDArray]
    """The sorted rows of each split."""
    sensitive: pd.DataFrame
    threshold: float

    def class_weights(self) -> NDArray:
        """Return n / (classes · count), over the training users alone."""
        counts = np.bincount(self.labels[self.splits["train"]], minlength=len(self.classes))
        return counts.sum() / (len(counts) * np.maximum(counts, 1))


def define_task(
    graph: Graph,
    options: TaskOptions,
    seed: int,
    *,
    split: Callable[[NDArray], dict[str, NDArray]] | None = None,
) -> Task:
    """Check the columns, and split the labelled users. `split` takes their rows, to do that another way."""
    options = with_usual_task(options, graph)
    target = named_column(graph, str(options.label), "--label")
    columns = (named_column(graph, name, "--sens-attr") for name in options.sens_attr)
    label, attributes = target.name, pd.DataFrame({column.name: column for column in columns})
    require(
        label not in attributes, f"{label!r} is both the label and a sensitive attribute. They must differ."
    )
    if graph.items is not None and graph.items.are_users:
        require(label not in graph.items.attributes, f"The label {label!r} is one of the model's features.")
    labels, classes = encode_labels(target, options.unlabelled)
    labelled = np.flatnonzero(labels != UNLABELLED)
    splits = split(labelled) if split else split_users(graph.users.index, labelled, options.train_ratio, seed)

    trained = np.unique(labels[splits["train"]])
    require(len(trained) > 1, f"All training users have one {label}, so there is nothing to learn.")
    if unseen := [name for code, name in enumerate(classes) if code not in trained]:
        warn(f"No training user has {label} {listing(unseen)}, so the model cannot learn it.")
    for name in attributes:
        _check_attribute(attributes[name], labels, splits["test"], options)
    return Task(
        label, classes, _positive(classes, target, options), labels, splits, attributes, options.threshold
    )


def split_users(ids: pd.Index, labelled: NDArray, train_ratio: float, seed: int) -> dict[str, NDArray]:
    """Shuffle by id and seed alone, so that every model and every row order gets the same split."""
    order = labelled[np.argsort(keyed.keys(ids[labelled], seed=seed, purpose="split"), kind="stable")]
    n_train = round(train_ratio * len(order))
    parts = np.split(order, [n_train, n_train + (len(order) - n_train) // 2])
    require(
        all(map(len, parts)),
        f"{len(order)} labelled users at --train-ratio {train_ratio} leave a split without anyone.",
    )
    return {name: np.sort(part) for name, part in zip(SPLITS, parts, strict=True)}


def encode_labels(column: pd.Series, unlabelled: str | None) -> tuple[NDArray, list[Any]]:
    codes, classes = encode(column, f"The label {column.name!r}")
    require(
        len({isinstance(name, str) for name in classes}) < 2,
        f"The label {column.name!r} mixes text and numbers.",
    )
    if unlabelled is None:
        marker = unlabelled_mark(classes)
        if marker is None and -1 in classes and len(classes) > 2:
            warn(f"{column.name} -1 counts as a class. If it marks no label, give --unlabelled=-1.")
    else:
        marker = None if unlabelled == "none" else _class_named(unlabelled, classes, "--unlabelled")
    if marker is not None:
        gone = classes.index(marker)
        warn(f"{column.name} {marker} marks {(codes == gone).sum()} users as unlabelled.")
        codes = np.where(codes == gone, UNLABELLED, codes - (codes > gone))
        del classes[gone]
    require(len(classes) > 1, f"The label {column.name!r} needs two classes or more, and has {len(classes)}.")
    require(
        not any(isinstance(name, float) for name in classes) or len(classes) <= 20,
        f"The label {column.name!r} looks continuous. Put it in bins.",
    )
    return codes, classes


def _class_named(text: str, classes: list[Any], flag: str) -> Any:
    found = find_name(text, classes)
    require(found is not None, f"{flag}: there is no class {text!r}. Choose from: {listing(classes)}.")
    return found


def _positive(classes: list[Any], label: pd.Series, options: TaskOptions) -> int | None:
    if len(classes) > 2:
        require(
            options.positive_class is None and options.threshold == TaskOptions.threshold,
            f"--positive-class and --threshold need two classes, and there are {len(classes)}.",
        )
        return None
    if options.positive_class is None:
        return (
            classes.index(label[label.isin(classes)].max()) if getattr(label.dtype, "ordered", False) else 1
        )
    return classes.index(_class_named(options.positive_class, classes, "--positive-class"))


def _check_attribute(column: pd.Series, labels: NDArray, test: NDArray, options: TaskOptions) -> None:
    what, is_labelled = f"The sensitive attribute {column.name!r}", labels != UNLABELLED
    codes, groups = encode_groups(column[is_labelled], options.missing_groups, what)
    known = labels[is_labelled][codes >= 0]
    pairs = np.count_nonzero(np.bincount(known * len(groups) + codes[codes >= 0]))
    require(
        not pairs == len(groups) == np.count_nonzero(np.bincount(known)),
        f"{what} is the label under another name. They must differ.",
    )
    _, tested = encode_groups(
        column.iloc[test], options.missing_groups, f"Among the test users, {column.name!r}"
    )
    if absent := [group for group in groups if group not in tested]:
        warn(f"No test user has {column.name} {listing(absent)}, so the gaps leave that out.")
