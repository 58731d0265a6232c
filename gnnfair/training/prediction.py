"""A stored run's predictions, on its own data or on other data."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gnnfair.config import Config, names_of, require_known
from gnnfair.data_process.options import PATHS, Source
from gnnfair.errors import require, warn
from gnnfair.graph import Graph
from gnnfair.models.registry import canonical_name, model_class
from gnnfair.models.trees.options import TreeOptions
from gnnfair.runs.encoding import read_encoding
from gnnfair.runs.fronts import FRONT
from gnnfair.runs.metadata import Metadata, read_metadata
from gnnfair.runs.repairs import RULE
from gnnfair.training import results
from gnnfair.training.data import graph_for, model_graph, split_data
from gnnfair.training.options import Hardware
from gnnfair.training.task import define_task

if TYPE_CHECKING:
    from gnnfair.models.protocol import Model


def predict(
    run: str | os.PathLike[str], data: Any = None, *, model: "str | type[Model] | None" = None, **options: Any
) -> pd.DataFrame:
    """Return a row for each user of `data`, which by default is the data that the run was trained on.

    On that data the table is the run's predictions.csv. On any other it has ids, predictions and
    scores. The `options` say where the data is and which device to use. Of a front, `pick` or `max_gap`
    chooses the model, and `data` may be a table.
    """
    run = Path(run).expanduser()
    if (run / FRONT).is_file():
        from gnnfair.training.fronts import load_front

        data = options.pop("data", None) if data is None else data
        return load_front(run).predict(data, model=model, **options)
    stored, metadata = read_metadata(run)
    require(
        metadata.repaired_from is None,
        f"{run} is post-processed, and holds a rule but no model. Its own users' decisions are in its "
        f"predictions.csv. For others, get the model's scores and run `gnnfair apply {run / RULE} FILE`.",
    )
    options, in_memory = split_data(data, options)
    require_known("predict", options, names_of(Source) + names_of(Hardware))
    is_elsewhere = in_memory is not None or any(options.get(name) for name in ("data", *PATHS))
    require(
        is_elsewhere or not metadata.data.in_memory,
        "This run was trained on a graph in memory. Give the data.",
    )
    if is_elsewhere:
        stored |= dict.fromkeys(("data", "graph", *PATHS))
    config = Config.of(_trusted(stored.pop("model"), model), stored | options)
    graph = graph_for(config.source, config.task, in_memory, prefers_items=config.settings.prefers_items)
    is_same = graph.digest() == metadata.data.sha256
    require(
        is_same or is_elsewhere,
        f"The data in {graph.name} has changed since the run was trained. To use it anyway, give --data.",
    )
    require_structure(graph, metadata.data.structure)
    encoding = read_encoding(run, needed=bool(metadata.data.features))
    scores = _scores(run, config, model_graph(graph, config, encoding), metadata)
    if is_same:
        task = define_task(graph, config.task, config.settings.seed)
        return results.predictions_of(graph, task, scores, config.task).to_frame()
    if graph.fields is not None or (graph.items and not graph.items.values):
        warn("This is not the data that the run was trained on. Its category codes must mean the same.")
    return results.scored(
        graph.users.index, scores, metadata.classes, metadata.positive, config.task.threshold
    )


def require_structure(graph: Graph, as_trained: dict[str, Any]) -> None:
    structure = graph.structure()
    for name, trained in as_trained.items():
        found = structure[name]
        require(found == trained, f"The run's data and {graph.name} differ in {name}: {trained} and {found}.")


def _trusted(stored: str, given: "str | type[Model] | None") -> "str | type[Model]":
    """Importing a module runs it, so a run's files alone never cause that."""
    require(
        given or ":" not in stored,
        f"This run's model is {stored}. If you trust that code, give --model {stored}.",
    )
    if given and ":" not in stored + canonical_name(given):
        require(canonical_name(given) == stored, f"This run's model is {stored}, not {given}.")
    return given or stored


def _scores(run: Path, config: Config, graph: Graph, metadata: Metadata) -> Any:
    if isinstance(config.settings, TreeOptions):
        from gnnfair.runs.trees import read_trees
        from gnnfair.training.trees import tree_scores

        return tree_scores(read_trees(run), graph, metadata.positive)

    from gnnfair.runs.weights import WEIGHTS, load_weights
    from gnnfair.training.hardware import running_on
    from gnnfair.training.loop import build_model, probabilities

    with running_on(config.hardware) as device:
        model = build_model(model_class(config.model), graph, len(metadata.classes), config.settings, device)
        load_weights(model, run / WEIGHTS, allow_new_codes=bool(graph.items and graph.items.values))
        return probabilities(model.to(device), graph.n_users, device)
