"""From options to a finished run."""

import os
import platform
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from gnnfair import keyed
from gnnfair.analysis.reporting import write_page
from gnnfair.config import RUNS, Config, names_of
from gnnfair.data_process.options import PATHS
from gnnfair.errors import warn
from gnnfair.graph import Graph
from gnnfair.runs.metadata import DataInfo, Metadata
from gnnfair.runs.run import Run
from gnnfair.runs.store import claim, require_free, run_name
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking
from gnnfair.training import results
from gnnfair.training.columns import with_usual_task
from gnnfair.training.data import Names, given_options, graph_for, split_data
from gnnfair.training.folds import run_learner
from gnnfair.training.learner import Checkpoint, OnEpoch
from gnnfair.training.task import Task, define_task

_LIBRARIES = ("gnnfair", "torch", "torch-geometric", "numba", "numpy", "pandas")


def train(
    data: Any = None,
    *,
    model: Any = None,
    label: str | None = None,
    sens_attr: Names | None = None,
    mitigation: Any = None,
    split: str | None = None,
    folds: int | None = None,
    train_ratio: float | None = None,
    with_feature: Names | None = None,
    without_feature: Names | None = None,
    positive_class: object = None,
    positive_is: Literal["good", "bad"] | None = None,
    threshold: float | None = None,
    unlabelled: object = None,
    bin: Names | None = None,
    missing_groups: Literal["error", "drop"] | None = None,
    missing_values: Sequence[object] | None = None,
    min_group_size: int | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    weight_balanced: bool | None = None,
    device: str | None = None,
    out: str | os.PathLike[str] | None = None,
    on_epoch: OnEpoch | None = None,
    **settings: Any,
) -> Run:
    """Train a model, and audit it on the test users.

    Parameters
    ----------
    data
        A folder, a data set's name, a table (a file or a data frame), a `Graph`, a PyG `Data` or
        `HeteroData`, or a DGL graph. By default a small synthetic graph.
    model
        A name such as "graphsage" or "fdt", a subclass of `Model`, a torch module that takes
        `(x, edge_index)`, or a function that makes one. A module is copied, and the copy gets new weights.
        By default "linkx", but "catgcn" for the CIKM study's data and the synthetic graphs.
    label, sens_attr
        The column to predict, and those whose groups are compared. By default the data's usual ones.
    mitigation
        One or more debiasing methods: a name such as "penalty", a `Method`, or "module:Class".
    split
        A column that says train, val or test for each user, or "random". By default a PyG graph's masks,
        or else a random split that is stratified by label and group.
    folds
        Train this many models, so that every labelled user is tested once. For small data.
    train_ratio
        The training share of a random split (0.8). Validation and test halve the rest.
    with_feature, without_feature
        Columns that the model may read though they are left out by default, and features that it may not.
    positive_class, positive_is, threshold
        Of two classes: the positive one, whether it is good or bad to get, and the score from which it is
        predicted (0.5).
    unlabelled
        The value that marks no label.
    bin
        How to cut a sensitive column of numbers into groups, such as "age=40".
    missing_groups, missing_values, min_group_size
        Whether users without a group are an error (the default) or are left out of the gaps; the values
        that mean no group; and the size under which a group is left out.
    seed
        Sets the split, the starting weights and every later draw (42).
    epochs, learning_rate, weight_balanced
        The most epochs, the rate, and whether classes weigh equally. The defaults are the model's.
    device
        "cpu", "cuda" or "cuda:N". By default a GPU if there is one.
    out
        The run's directory. Without it nothing is written, unless a tracker is chosen.
    on_epoch
        Called with each finished epoch.
    **settings
        The model's and the methods' own settings, and any other flag of `gnnfair train`, with underscores.

    Returns
    -------
    Run
        The predictions, the metrics, an audit for each sensitive attribute, and the trained model.

    Examples
    --------
    >>> import gnnfair
    >>> run = gnnfair.train("synthetic", model="dt", label="gender", sens_attr="bin_age", seed=0)
    >>> list(run.predictions)
    ['id', 'split', 'label', 'prediction', 'score', 'bin_age']
    >>> 0 <= run.audits["bin_age"]["equal_opportunity"].gap <= 1
    True
    """
    options = given_options(locals(), besides=("data", "model", "out", "on_epoch"))
    tracking = Tracking(**{name: options.pop(name) for name in names_of(Tracking) if name in options})
    options, in_memory = split_data(data, options)
    config = Config.of(model, options)
    with mirroring(tracking) as mirror:
        place, under = None if out is None else Path(out), RUNS if tracking.trackers else None
        run = execute(config, in_memory, out=place, under=under, on_epoch=on_epoch)
        if run.directory:
            mirror.send(run.directory)
    return run


def execute(
    config: Config,
    in_memory: Any = None,
    *,
    out: Path | None,
    under: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> Run:
    """Write the run to `out` or, failing that, to a folder named after it `under` another."""
    if out is not None:
        out = out.expanduser()
        require_free(out)
    graph = graph_for(config.source, config.task, in_memory, prefers_items=config.settings.prefers_items)
    return train_on(graph, config, in_memory=in_memory is not None, out=out, under=under, on_epoch=on_epoch)


def train_on(
    graph: Graph,
    config: Config,
    *,
    in_memory: bool = False,
    out: Path | None,
    under: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> Run:
    """Unless it is `in_memory`, the graph is the one that the config names, already loaded."""
    config = replace(config.on(graph), task=with_usual_task(config.task, graph))
    task = define_task(graph, config.task, config.settings.seed)
    results.require_free_names(task)
    config = replace(config, settings=config.settings.choose(dict(config.given), task.n_train))
    data, learner = _data_info(graph, task, in_memory), run_learner(config)
    # The same data may have moved.
    identity = config.to_dict() | dict.fromkeys(PATHS) | {"data": data.sha256}
    if (out or under) and (code := config.code_digests()):
        identity["code"] = code
    place = out or (under and under / run_name(identity))

    with claim(place, numbered=out is None, resumes=True) if place else nullcontext() as workspace:
        checkpoint = Checkpoint(workspace.checkpoint, identity) if workspace else None
        scores, history, outcome = learner.fit(graph, task, checkpoint=checkpoint, on_epoch=on_epoch)
        versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
        metadata = Metadata(
            classes=task.classes,
            positive=task.positive,
            data=data,
            versions=versions | outcome.pop("versions", {}),
            split=task.split_kind,
            folds=config.task.folds,
            leaks_dropped=task.leaks_dropped,
            leaks_kept=task.leaks_kept,
            ignored=[*graph.unread, *outcome.pop("ignored", ())],
            **outcome,
        )
        if metadata.fading_note:
            warn(metadata.fading_note)
        run = Run.of(
            results.predictions_of(graph, task, scores, config.task),
            config=config.to_dict(),
            metadata=metadata,
            history=pd.DataFrame(history),
            model=learner.model,
            learner=learner,
            directory=workspace.out if workspace else None,
        )

        def write(folder: Path) -> None:
            learner.save(folder)
            run.write(folder)
            write_page(run, folder)

        if workspace is not None:
            workspace.publish(write)
    return run


def _data_info(graph: Graph, task: Task, in_memory: bool) -> DataInfo:
    return DataInfo(
        name=graph.name,
        sha256=graph.digest(),
        users=graph.n_users,
        structure=graph.structure(),
        features=list(task.features),
        sensitive_features=[name for name in task.sensitive if name in task.features],
        legend={
            name: dict(graph.legend[name]) for name in (task.label, *task.sensitive) if name in graph.legend
        },
        determined_by_a_feature=task.determined,
        test_users=_split_key(graph, task),
        in_memory=in_memory,
    )


def _split_key(graph: Graph, task: Task) -> str:
    """Equal for runs that test on the same users with the same labels, in whatever order."""
    test = task.splits["test"]
    users = keyed.keys(graph.users.index[test], seed=0, purpose="test users")
    labels = keyed.keys(pd.Index(map(str, task.classes)), seed=0, purpose="test labels")[task.labels[test]]
    return f"{keyed.keys(users + labels, seed=0, purpose='test').sum():016x}"
