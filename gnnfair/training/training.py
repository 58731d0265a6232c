"""From options to a finished run."""

import os
import platform
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gnnfair.analysis.reporting import write_page
from gnnfair.config import DEFAULT_MODEL, RUNS, Config, names_of
from gnnfair.data_process.options import PATHS
from gnnfair.errors import warn
from gnnfair.graph import Graph, keyed
from gnnfair.models.registry import model_class
from gnnfair.models.settings import Settings
from gnnfair.models.trees.options import TreeOptions
from gnnfair.runs.encoding import write_encoding
from gnnfair.runs.metadata import DataInfo, Metadata
from gnnfair.runs.run import Run
from gnnfair.runs.store import Workspace, claim, require_free, run_name
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking
from gnnfair.training import results
from gnnfair.training.columns import choose_features, with_usual_task
from gnnfair.training.data import graph_for, model_graph, require_edges_matter, split_data
from gnnfair.training.encoding import Encoding
from gnnfair.training.epoch import Epoch, Fitted
from gnnfair.training.giveaways import find_giveaways
from gnnfair.training.task import Task, define_task

if TYPE_CHECKING:
    from gnnfair.models.protocol import Model


OnEpoch = Callable[[Epoch], object]


def train(
    data: Any = None,
    *,
    model: "str | type[Model]" = DEFAULT_MODEL,
    out: str | os.PathLike[str] | None = None,
    on_epoch: OnEpoch | None = None,
    **options: Any,
) -> Run:
    """Train a model, and audit it on the test users.

    `data` is what `--data` takes, a `Graph`, a PyG `Data` or `HeteroData`, or a DGL graph. The
    `options` are the flags of `gnnfair train`, with underscores. Without `out` nothing is written,
    unless a tracker is chosen: it mirrors a directory, which is then made under runs/.
    """
    tracking = Tracking(**{name: options.pop(name) for name in names_of(Tracking) if name in options})
    options, in_memory = split_data(data, options)
    config = Config.of(model, options)
    with mirroring(tracking) as mirror:
        run = execute(
            config,
            in_memory,
            out=None if out is None else Path(out),
            under=RUNS if tracking.trackers else None,
            on_epoch=on_epoch,
        )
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
    config = replace(config, task=with_usual_task(config.task, graph))
    task = define_task(graph, config.task, config.settings.seed)
    results.require_free_names(task)
    results.require_direction_fits(task, config.task)
    config = replace(config, settings=config.settings.choose(dict(config.given), len(task.splits["train"])))
    require_edges_matter(graph, config)
    features = choose_features(graph, config.task, task.splits["train"])
    encoding = Encoding.fit(graph, features, task.splits["train"])
    data = DataInfo(
        name=graph.name,
        sha256=graph.digest(),
        users=graph.n_users,
        structure=graph.structure(),
        features=list(features),
        sensitive_features=[name for name in task.sensitive if name in features],
        legend={name: graph.legend[name] for name in (task.label, *task.sensitive) if name in graph.legend},
        determined_by_a_feature=find_giveaways(graph, features, task),
        test_users=_split_key(graph, task),
        in_memory=in_memory,
    )
    # The same data may have moved.
    identity = config.to_dict() | dict.fromkeys(PATHS) | {"data": data.sha256}
    place = out or (under and under / run_name(identity))
    with claim(place, numbered=out is None, resumes=True) if place else nullcontext() as workspace:
        run = _fit(config, graph, encoding, task, data, workspace, identity, on_epoch)
        if workspace is not None:
            workspace.publish(lambda folder: _write(run, encoding, folder))
    return run


def _fit(
    config: Config,
    graph: Graph,
    encoding: Encoding,
    task: Task,
    data: DataInfo,
    workspace: Workspace | None,
    identity: dict[str, Any],
    on_epoch: OnEpoch | None,
) -> Run:
    encoded = model_graph(graph, config, encoding)
    if isinstance(config.settings, TreeOptions):
        from gnnfair.training.trees import fit_trees

        fitted = fit_trees(encoded, task, config.settings, on_epoch)
    else:
        fitted = _fit_network(config, config.settings, encoded, task, workspace, identity, on_epoch)
    model, scores, epochs, outcome = fitted
    libraries = ("gnnfair", "torch", "torch-geometric", "numba", "numpy", "pandas")
    versions = {"python": platform.python_version()} | {name: version(name) for name in libraries}
    if "lightgbm" in outcome:
        versions["lightgbm"] = outcome.pop("lightgbm")
    metadata = Metadata(classes=task.classes, positive=task.positive, data=data, versions=versions, **outcome)
    if metadata.fading_note:
        warn(metadata.fading_note)
    return Run.of(
        results.predictions_of(graph, task, scores, config.task),
        config=config.to_dict(),
        metadata=metadata,
        history=pd.DataFrame(map(asdict, epochs))
        .drop(columns=["cost", "collapsed"])
        .dropna(axis=1, how="all"),
        model=model,
        directory=workspace.out if workspace else None,
    )


def _fit_network(
    config: Config,
    settings: Settings,
    graph: Graph,
    task: Task,
    workspace: Workspace | None,
    identity: dict[str, Any],
    on_epoch: OnEpoch | None,
) -> Fitted:
    # torch is imported only now, so that bad input is refused without that wait.
    from gnnfair.runs.checkpoint import Checkpoints
    from gnnfair.training.fitting import make_trainer
    from gnnfair.training.hardware import running_on
    from gnnfair.training.loop import DivergedError, probabilities

    with running_on(config.hardware) as device:
        # Each path draws its own dropout masks, so a run must end on the one that it began on.
        path = {"device": device.type, "fused": config.hardware.fused and device.type == "cpu"}
        checkpoints = Checkpoints(workspace.checkpoint, identity | path) if workspace else None
        trainer = make_trainer(model_class(config.model), graph, task, settings, device, config.mitigation)
        model = trainer.model
        if checkpoints:
            checkpoints.resume(trainer)
        try:
            for epoch in trainer.epochs():
                if checkpoints:
                    checkpoints.save_if_due(trainer)
                if on_epoch:
                    on_epoch(epoch)
        except DivergedError:
            if checkpoints:
                checkpoints.path.unlink(missing_ok=True)  # it would only diverge again
            raise
        scores = probabilities(model, graph.n_users, device)

    assert trainer.best is not None
    outcome: dict[str, Any] = {
        "best_epoch": trainer.best.epoch,
        "device": str(device),
        "fused": path["fused"],
    }
    if trainer.best.mitigation_strength is not None:
        outcome["mitigation_strength"] = trainer.best.mitigation_strength
    return Fitted(model, scores, trainer.history, outcome)


def _write(run: Run, encoding: Encoding, folder: Path) -> None:
    write_encoding(encoding, folder)
    run.write(folder)
    if not hasattr(run.model, "state_dict"):  # asking for its type would import torch
        from gnnfair.runs.trees import write_trees

        write_trees(run.model, folder)
    else:
        from gnnfair.runs.weights import save_weights

        save_weights(run.model, folder)
    write_page(run, folder)


def _split_key(graph: Graph, task: Task) -> str:
    """Equal for runs that test on the same users with the same labels, in whatever order."""
    test = task.splits["test"]
    users = keyed.keys(graph.users.index[test], seed=0, purpose="test users")
    labels = keyed.keys(pd.Index(map(str, task.classes)), seed=0, purpose="test labels")[task.labels[test]]
    return f"{keyed.keys(users + labels, seed=0, purpose='test').sum():016x}"
