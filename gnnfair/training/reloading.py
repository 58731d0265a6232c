"""A run's predictions, on its own data or on other data."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.config import Config, names_of, option_kinds, require_known, take
from gnnfair.data_process.options import PATHS, Source
from gnnfair.errors import InputError, collecting_warnings, listing, require, warn
from gnnfair.graph import Graph
from gnnfair.methods.options import READERS, listed, method_name, setting_names
from gnnfair.models.registry import canonical_name
from gnnfair.models.settings import RegressionSettings
from gnnfair.runs.metadata import Metadata, read_metadata
from gnnfair.runs.repairs import RULE
from gnnfair.runs.run import Run
from gnnfair.training import results
from gnnfair.training.data import graph_for, split_data, table_in
from gnnfair.training.folds import run_learner
from gnnfair.training.learner import Learner
from gnnfair.training.options import Hardware
from gnnfair.training.task import stored_task


def predict_run(
    run: Run | Path, data: Any = None, *, model: Any = None, mitigation: Any = None, **options: Any
) -> pd.DataFrame:
    options, in_memory = split_data(data, options)
    require_known("predict", options, names_of(Source) + names_of(Hardware))
    stored, metadata = (run.config, run.metadata) if isinstance(run, Run) else read_metadata(run)
    folder = run.directory if isinstance(run, Run) else run
    rule = f"`gnnfair apply {folder / RULE} FILE`" if folder else "`gnnfair.apply(repair, rows)`"
    require(
        metadata.repaired_from is None,
        f"{folder or 'This run'} is post-processed, and holds a rule but no model. Its own users' decisions "
        f"are in its predictions. For others, get the model's scores and run {rule}.",
    )
    is_elsewhere = in_memory is not None or any(options.get(name) for name in ("data", *PATHS))
    if metadata.data.in_memory and not is_elsewhere:
        if isinstance(run, Run):
            return run.predictions.copy()
        raise InputError("This run was trained on a graph in memory. Give the data.")
    place: dict[str, Any] = take(Source, stored) | (
        dict.fromkeys(("data", "graph", *PATHS)) if is_elsewhere else {}
    )
    source, hardware = Source(**place | take(Source, options)).absolute(), Hardware(**take(Hardware, options))

    if isinstance(run, Run) and run.learner is not None:
        learner = copy.copy(run.learner)
    else:
        assert folder is not None
        learner = run_learner(_trusted_config(stored, metadata, model, mitigation))
        learner.load(folder, metadata)
    learner.config = replace(learner.config, hardware=hardware)
    graph, ids = _graph(learner, metadata, source, in_memory)
    is_same = _is_own(graph, metadata)
    require(
        is_same or is_elsewhere,
        f"The data in {graph.name} has changed since the run was trained. To use it anyway, give --data.",
    )
    require_structure(graph, metadata.data.structure)
    config, threshold = learner.config, learner.config.task.threshold
    if is_same:
        task = stored_task(graph, config.task, config.settings.seed, metadata)
        scores = learner.score_out_of_fold(graph, task.fold_of())
        return results.predictions_of(graph, task, scores, config.task, with_others=False).to_frame()
    if graph.fields is not None or (graph.items and not graph.items.values):
        warn("This is not the data that the run was trained on. Its category codes must mean the same.")
    if _is_matched_by_row(graph, config.settings):
        warn(
            "The run knows friends and items by their ids, and this data's are only row numbers. The scores "
            "are wrong unless each row is the same user or item as in training, with new ones at the end. "
            "For an unrelated graph, train a model such as graphsage."
        )
    return results.scored(ids, learner.score(graph), metadata.classes, metadata.positive, threshold)


def require_structure(graph: Graph, as_trained: dict[str, Any]) -> None:
    structure = graph.structure()
    for name, trained in as_trained.items():
        found = structure[name]
        require(found == trained, f"The run's data and {graph.name} differ in {name}: {trained} and {found}.")


def _is_matched_by_row(graph: Graph, settings: object) -> bool:
    if not (isinstance(settings, RegressionSettings) and getattr(settings, "own_row", True)):
        return False
    items = graph.items
    if items and not items.are_users and items.ids is None:
        return True
    has_friends = graph.links is not None or bool(items and items.are_users)
    return has_friends and graph.users.index.equals(pd.RangeIndex(graph.n_users))


def _is_own(graph: Graph, metadata: Metadata) -> bool:
    return (graph if metadata.format > 1 else replace(graph, edges=None)).digest() == metadata.data.sha256


def _graph(learner: Learner, metadata: Metadata, source: Source, in_memory: Any) -> tuple[Graph, pd.Index]:
    """Return the data and its ids. Of a new table, only the columns that the model reads are needed."""
    task, table = learner.config.task, table_in(source, in_memory)
    if table is None:
        graph = graph_for(source, task, in_memory, prefers_items=learner.config.settings.prefers_items)
        return graph, graph.users.index
    with suppress(InputError), collecting_warnings():
        if _is_own(graph := graph_for(source, task, in_memory), metadata):
            return graph, graph.users.index
    from gnnfair.training.tables import rows_to_predict  # imports polars

    rules = learner.encoding.features
    categories = [name for name, rule in rules.items() if "categories" in rule]
    columns = {"features": list(rules), "categories": categories, "label": task.label, "id": None}
    graph, ids = rows_to_predict(table, columns | {"sens_attr": task.sens_attr}, learner.encoding)
    return graph, graph.users.index if ids is None else pd.Index(ids)


def _trusted_config(stored: Mapping[str, Any], metadata: Metadata, model: Any, mitigation: Any) -> Config:
    """Importing a module runs it, so a run's files alone never cause that.

    The config has only the methods that prediction needs.
    """
    name, used = stored["model"], stored.get("mitigation") or []
    require(
        model is not None or ":" not in name,
        f"This run's model is {name}. If you trust that code, give --model {name} or, in Python, the model.",
    )
    if model is not None and ":" not in name + canonical_name(model):
        require(canonical_name(model) == name, f"This run's model is {name}, not {model}.")
    model = name if model is None else model

    needed = metadata.methods_at_prediction if metadata.format > 1 else {"drop-edges"}.intersection(used)
    given = {_class_name(method_name(source)): source for source in listed(mitigation)}
    lacking = [one for one in needed if ":" in one and _class_name(one) not in given]
    require(
        not lacking,
        f"This run's method {listing(lacking)} is applied again in predicting. If you trust that code, give "
        f"--mitigation {' '.join(lacking)} or, in Python, the method.",
    )
    methods = [given.get(_class_name(one), one) for one in needed]
    known = {option for kind in option_kinds(model, methods) for option in names_of(kind)}
    unread = (READERS.keys() - setting_names(methods)) | {"model"}
    if len(methods) < len(used):  # the settings of a method that is not imported
        unread |= stored.keys() - known
    options = {option: value for option, value in stored.items() if option not in unread}
    return Config.of(model, options | {"mitigation": methods})


def _class_name(method: str) -> str:
    """A script's class is in `__main__` there, and in the script's module elsewhere."""
    return method.rpartition(":")[2]
