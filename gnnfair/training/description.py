"""The bias that is in a graph before any training."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.config import names_of, require_known, take
from gnnfair.data_process.options import Source
from gnnfair.errors import InputError, require, warn
from gnnfair.fairness.columns import strict
from gnnfair.fairness.inputs import encode
from gnnfair.graph import Graph
from gnnfair.graph.homophily import Homophily, homophily
from gnnfair.graph.neighbours import user_degrees, user_neighbours
from gnnfair.training.columns import choose_features, every_column, named_column, with_usual_task
from gnnfair.training.data import Names, given_options, graph_for, split_data
from gnnfair.training.leakage import DETERMINES, label_leaks, proxies
from gnnfair.training.options import TaskOptions
from gnnfair.training.task import label_classes, sensitive_columns

_OPTIONS = ("label", "sens_attr", "unlabelled", "bin", "missing_values", "with_feature", "without_feature")
_PROXIES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Description:
    name: str
    counts: dict[str, int]
    label: str
    classes: dict[Any, int]
    """The users of each class."""
    groups: dict[str, pd.DataFrame]
    """By sensitive attribute, a row a group: its size, degrees, and the share of each class."""
    homophily: dict[str, Homophily]
    clues: pd.DataFrame
    """For the label and each attribute, the columns that tell most about it."""
    legend: dict[str, dict[str, str]]

    def to_dict(self) -> dict[str, Any]:
        """Return strict JSON's kinds of value, with None for what is undefined."""
        return vars(self) | {
            "classes": {str(name): count for name, count in self.classes.items()},
            "groups": {
                name: strict(rows.reset_index().to_dict("records")) for name, rows in self.groups.items()
            },
            "homophily": {name: strict(asdict(found)) for name, found in self.homophily.items()},
            "clues": self.clues.to_dict("records"),
        }


def describe(
    data: Any = None,
    *,
    label: str | None = None,
    sens_attr: Names | None = None,
    unlabelled: object = None,
    bin: Names | None = None,
    missing_values: Sequence[object] | None = None,
    with_feature: Names | None = None,
    without_feature: Names | None = None,
    **settings: Any,
) -> Description:
    """Measure the bias that is in the data before any training.

    Parameters
    ----------
    data, label, sens_attr, unlabelled, bin, missing_values, with_feature, without_feature
        As in `train`.
    **settings
        Where the data is, as in `load`.

    Returns
    -------
    Description
        Each group's size, degrees and class shares, the homophily, and the columns that tell most about
        the label and the groups.

    Examples
    --------
    >>> import gnnfair
    >>> found = gnnfair.describe("synthetic", label="gender", sens_attr="bin_age")
    >>> list(found.groups["bin_age"].index), list(found.homophily)
    ([0, 1], ['gender', 'bin_age'])
    """
    options, in_memory = split_data(data, given_options(locals(), besides=["data"]))
    require_known("describe", options, [*names_of(Source), *_OPTIONS])
    task = TaskOptions(**take(TaskOptions, options))
    graph = graph_for(Source(**take(Source, options)).absolute(), task, in_memory)
    task = with_usual_task(task, graph)

    target = named_column(graph, str(task.label), "--label")
    coded = label_classes(target, task)
    labels, classes = np.asarray(coded.labels), coded.names
    columns = sensitive_columns(graph, task).items()
    groups = {name: encode(column, f"The sensitive attribute {name!r}") for name, column in columns}
    require(target.name not in groups, f"{target.name!r} is both the label and a sensitive attribute.")
    targets = {target.name: labels} | {name: codes for name, (codes, _) in groups.items()}
    degrees = user_degrees(graph)
    return Description(
        name=graph.name,
        counts=graph.counts() | {"labelled": int((labels >= 0).sum())},
        label=target.name,
        classes=dict(
            zip(classes, np.bincount(labels[labels >= 0], minlength=len(classes)).tolist(), strict=True)
        ),
        groups={name: _by_group(*coded, labels, classes, degrees) for name, coded in groups.items()},
        homophily=_homophily(graph, targets),
        clues=_clues(graph, task, targets),
        legend={name: dict(graph.legend[name]) for name in targets if name in graph.legend},
    )


def _by_group(
    codes: NDArray, groups: list[Any], labels: NDArray, classes: list[Any], degrees: NDArray
) -> pd.DataFrame:
    """Users without a group are a last row, whose name is None."""
    shares = {
        f"share_{name}": np.where(labels < 0, np.nan, labels == code) for code, name in enumerate(classes)
    }
    users = pd.DataFrame({"degree": degrees, "labelled": labels >= 0, "isolated": degrees == 0, **shares})
    table = users.groupby(np.where(codes < 0, len(groups), codes)).agg(
        users=("degree", "size"),
        labelled=("labelled", "sum"),
        mean_degree=("degree", "mean"),
        median_degree=("degree", "median"),
        isolated=("isolated", "mean"),
        **{name: (name, "mean") for name in shares},
    )
    return table.set_axis(pd.Index([*groups, None][: len(table)], dtype=object, name="group"))


def _homophily(graph: Graph, targets: dict[str, NDArray]) -> dict[str, Homophily]:
    try:
        neighbours = user_neighbours(graph)
    except InputError as error:
        warn(f"Homophily is undefined. {error}")
        return dict.fromkeys(targets, Homophily(math.nan, math.nan, math.nan))
    return {name: homophily(neighbours, codes) for name, codes in targets.items()}


def _clues(graph: Graph, task: TaskOptions, targets: dict[str, NDArray]) -> pd.DataFrame:
    """Columns that no model reads are ranked too, to show what adding one would leak."""
    everyone, columns = np.arange(graph.n_users), every_column(graph)
    features, found = choose_features(graph, task, everyone), proxies(graph, columns, targets, everyone)
    label, labels = next(iter(targets.items()))
    leaks = label_leaks(features, found[label], labels, np.flatnonzero(labels >= 0))
    wanted = {named_column(graph, name, "--with-feature").name for name in task.with_feature}
    unread, rows = (columns.keys() - features.keys()) | (set(leaks) - wanted), []
    for target, ranked in found.items():
        shown = [proxy for proxy in ranked if proxy.feature not in unread][:_PROXIES_SHOWN]
        rows += [
            (target, proxy.feature, proxy.strength, proxy.feature not in unread, proxy.strength >= DETERMINES)
            for proxy in ranked
            if proxy in shown or proxy.strength >= DETERMINES
        ]
    return pd.DataFrame(rows, columns=["target", "column", "balanced_accuracy", "is_feature", "gives_away"])
