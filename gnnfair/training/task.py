"""What to learn, from which features, from whom, and whom to test on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import collecting_warnings, listing, require, warn, warning_once
from gnnfair.fairness.classes import Classes, code_labels
from gnnfair.fairness.columns import Column
from gnnfair.fairness.inputs import (
    MissingGroups,
    code_attributes,
    encode_groups,
    policy_for,
    require_one_spelling,
)
from gnnfair.graph import Graph
from gnnfair.names import find_name
from gnnfair.runs.metadata import Metadata
from gnnfair.runs.predictions import codes_among
from gnnfair.training import splits as splitting
from gnnfair.training.columns import choose_features, named_column, with_usual_task
from gnnfair.training.groups import group_codes
from gnnfair.training.leakage import DETERMINES, label_leaks, proxies
from gnnfair.training.options import TaskOptions
from gnnfair.training.splits import Splits

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Task:
    label: str
    classes: list[Any]
    positive: int | None
    """The code of the positive class, if there are two."""
    labels: NDArray
    """A class code for each user, or UNLABELLED."""
    splits: Splits
    sensitive: pd.DataFrame
    threshold: float
    missing_groups: MissingGroups = "error"
    split_kind: Literal["stratified", "random", "given"] = "given"
    features: dict[str, pd.Series] = field(default_factory=dict)
    leaks_dropped: list[str] = field(default_factory=list)
    """The columns that were left out because they give the label away."""
    leaks_kept: list[str] = field(default_factory=list)
    """Those that `with_feature` put back."""
    determined: dict[str, str] = field(default_factory=dict)
    """For the label and each sensitive column, something that the model reads and that all but fixes it."""
    folds: "tuple[Task, ...]" = ()
    """A task for each fold. This one then has only test users."""

    @property
    def n_train(self) -> int:
        return len((self.folds[0] if self.folds else self).splits["train"])

    def fold_of(self) -> NDArray:
        """Return the fold that tests each user, from 1, or 0."""
        folds = np.zeros(len(self.labels), int)
        for number, fold in enumerate(self.folds, 1):
            folds[fold.splits["test"]] = number
        return folds


def define_task(
    graph: Graph, options: TaskOptions, seed: int, *, split: Callable[[NDArray], Splits] | None = None
) -> Task:
    """Check the columns, split the labelled users, and choose the features on the training users.

    `split` takes the labelled rows, to split them another way.
    """
    options = with_usual_task(options, graph)
    target, sensitive = named_column(graph, str(options.label), "--label"), sensitive_columns(graph, options)
    label = target.name
    require(
        label not in sensitive, f"{label!r} is both the label and a sensitive attribute. They must differ."
    )
    if graph.items is not None and graph.items.are_users:
        require(label not in graph.items.attributes, f"The label {label!r} is one of the model's features.")
    coded = label_classes(target, options)
    labels, missing = np.asarray(coded.labels), policy_for(options.missing_groups, options.missing_values)
    task = Task(label, coded.names, coded.positive, labels, {}, sensitive, options.threshold, missing)
    own = splitting.split_columns(graph, options.split)
    if split:
        task = replace(task, splits=split(np.flatnonzero(labels != UNLABELLED)), split_kind="random")
    else:
        task = _split(task, graph, options, seed, own)
    for name in sensitive:
        _check_attribute(sensitive[name], task, options)
    if not task.folds:
        return _with_features(task, graph, options, own)
    with warning_once():
        folds = tuple(_with_features(fold, graph, options, own) for fold in task.folds)
    return replace(
        task,
        folds=folds,
        features={name: column for fold in folds for name, column in fold.features.items()},
        leaks_dropped=list(dict.fromkeys(name for fold in folds for name in fold.leaks_dropped)),
        leaks_kept=list(dict.fromkeys(name for fold in folds for name in fold.leaks_kept)),
        determined={name: feature for fold in folds for name, feature in fold.determined.items()},
    )


def stored_task(graph: Graph, options: TaskOptions, seed: int, metadata: Metadata) -> Task:
    """Return a stored run's labels, groups and split, from the very data that it was trained on."""
    target, sensitive = named_column(graph, str(options.label), "--label"), sensitive_columns(graph, options)
    labels = codes_among(target, metadata.classes).astype(np.intp)
    task = Task(target.name, metadata.classes, metadata.positive, labels, {}, sensitive, options.threshold)
    own = splitting.split_columns(graph, options.split) if metadata.split == "given" else []
    with collecting_warnings():  # the run gave them
        return _split(task, graph, replace(options, stratify=metadata.split == "stratified"), seed, own)


def label_classes(column: pd.Series, options: TaskOptions) -> Classes:
    what = f"The label {column.name!r}"
    coded = code_labels(
        column, unlabelled=options.unlabelled, positive_class=options.positive_class, what=what
    )
    n_classes = len(coded.names)
    require(
        n_classes <= 20 or not any(isinstance(name, float) for name in coded.names),
        f"{what} looks continuous. Put it in bins.",
    )
    require(
        n_classes == 2
        or (options.positive_class, options.positive_is, options.threshold)
        == (None, None, TaskOptions.threshold),
        f"--positive-class, --positive-is and --threshold need two classes, and there are {n_classes}. Train "
        "without them, and then look at one class with `gnnfair audit RUN --positive-class CLASS "
        "--positive-is "
        "good`.",
    )
    return coded


def sensitive_columns(graph: Graph, options: TaskOptions) -> pd.DataFrame:
    """Return the sensitive attributes, in their bins and without the values that mean missing."""
    columns = {c.name: c for c in (named_column(graph, name, "--sens-attr") for name in options.sens_attr)}
    for wanted in options.categorical:
        name = find_name(wanted, columns)
        require(name is not None, f"--categorical: {wanted!r} is no --sens-attr.")
        columns[name] = columns[name].astype("category")
    if options.bin or options.missing_values:
        coded = code_attributes(columns, list(options.bin), options.missing_values, as_they_are=columns)
        for name, groups in coded.items():
            values = pd.Series(pd.Categorical.from_codes(groups.codes, groups.levels), graph.users.index)
            # Numbers stay numbers, so that a quantity without bins is still noticed.
            is_number = values.cat.categories.dtype.kind in "iuf" and columns[name].dtype != "category"
            columns[name] = values.astype(object).convert_dtypes() if is_number else values
    return pd.DataFrame(columns)


def _split(task: Task, graph: Graph, options: TaskOptions, seed: int, own: list[str]) -> Task:
    """`own` names the columns that hold the user's own split."""
    if own and not options.folds:
        given = splitting.given_split(graph, options.split, task.labels, options.train_ratio, seed)
        return replace(task, splits=given, split_kind="given")
    if own:
        require(not options.split, "--folds makes its own split, so it takes no --split.")
        warn(f"With --folds every labelled user is tested, so {listing(own)} are not used.")
    ids, labelled = graph.users.index, np.flatnonzero(task.labels != UNLABELLED)
    strata = [task.labels, group_codes(task.sensitive)] if options.stratify else []
    order, ratio = splitting.shuffled(ids, labelled, seed, strata), options.train_ratio
    task = replace(task, split_kind="stratified" if options.stratify else "random")
    if options.folds:
        parts = splitting.fold_splits(order, task.labels, options.folds, ratio, seed)
        everyone = {"train": labelled[:0], "val": labelled[:0], "test": labelled}
        return replace(task, splits=everyone, folds=tuple(replace(task, splits=part) for part in parts))
    if options.stratify:
        return replace(task, splits=splitting.stratified_split(order, task.labels, ratio, seed))
    return replace(task, splits=splitting.random_split(order, ratio))


def _with_features(task: Task, graph: Graph, options: TaskOptions, split_columns: list[str]) -> Task:
    """A feature that gives the label away is left out, unless `with_feature` names it."""
    label, rows = task.label, task.splits["train"]
    trained = np.unique(task.labels[rows])
    require(len(trained) > 1, f"All training users have one {label}, so there is nothing to learn.")
    if unseen := [name for code, name in enumerate(task.classes) if code not in trained]:
        warn(f"No training user has {label} {listing(unseen)}, so the model cannot learn it.")

    features = choose_features(graph, options, rows, also_hidden=split_columns)
    targets = {label: task.labels} | {name: pd.factorize(c)[0] for name, c in task.sensitive.items()}
    ranked = proxies(graph, features, targets, rows)
    wanted = {named_column(graph, name, "--with-feature").name for name in options.with_feature}
    leaks = label_leaks(features, ranked[label], task.labels, rows)
    dropped, kept = ([name for name in leaks if (name in wanted) == is_kept] for is_kept in (False, True))
    for name in dropped:
        del features[name]
        warn(
            f"The feature {name} gives the label {label} away, so it was left out. --with-feature puts it "
            "back."
        )
    determined = {label: kept[0]} if kept else {}
    for name, found in ranked.items():
        if strong := [
            one.feature for one in found if one.strength >= DETERMINES and one.feature not in dropped
        ]:
            determined.setdefault(name, strong[0])
    for name, feature in determined.items():
        warn(f"The model can read {name} off a feature: {feature} determines it.")
    return replace(task, features=features, leaks_dropped=dropped, leaks_kept=kept, determined=determined)


def _check_attribute(column: pd.Series, task: Task, options: TaskOptions) -> None:
    what, rows = f"The sensitive attribute {column.name!r}", np.concatenate(list(task.splits.values()))
    codes, groups = encode_groups(column.iloc[rows].to_frame(), task.missing_groups, what)
    if find_name(str(column.name), options.categorical) is None:
        require_one_spelling(Column(codes, groups), column.name)
    known = task.labels[rows][codes >= 0]
    pairs = np.count_nonzero(np.bincount(known * len(groups) + codes[codes >= 0]))
    require(
        not pairs == len(groups) == np.count_nonzero(np.bincount(known)),
        f"{what} is the label under another name. They must differ.",
    )
    tested = codes[len(rows) - len(task.splits["test"]) :]
    sizes, least = np.bincount(tested[tested >= 0], minlength=len(groups)), options.min_group_size
    require(
        np.count_nonzero(sizes >= least) > 1,
        f"Among the {len(tested):,} test users, fewer than two groups of {column.name!r} have "
        f"{'a user' if least == 1 else f'{least:,} users'}, so there is nothing to compare. --folds 5 tests "
        "everyone.",
    )
    if absent := [group for group, size in zip(groups, sizes, strict=True) if not size]:
        warn(
            f"No test user has {column.name} {listing(absent)}, so no gap covers that. --folds 5 tests "
            "everyone."
        )
