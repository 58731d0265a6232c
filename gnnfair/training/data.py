"""The `data` argument, in any of its forms."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from gnnfair.checked import option_name
from gnnfair.config import Config, names_of, require_known, take
from gnnfair.data_process.loading import load_graph
from gnnfair.data_process.objects import from_object
from gnnfair.data_process.options import Source
from gnnfair.data_process.prepared import Prepared
from gnnfair.errors import require
from gnnfair.graph import Graph
from gnnfair.graph.fields import has_fields
from gnnfair.models.trees.options import TreeOptions
from gnnfair.training.columns import named_column
from gnnfair.training.encoding import Encoding
from gnnfair.training.mitigation.edges import drop_within_groups
from gnnfair.training.mitigation.groups import group_codes
from gnnfair.training.options import TaskOptions


def split_data(data: Any, options: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """Return the options, with a name or a path among them, and the object for a graph in memory."""
    options = {option_name(name): value for name, value in options.items()}
    if isinstance(data, str | os.PathLike):
        return options | {"data": os.fspath(data)}, None
    return options, data.graph if isinstance(data, Prepared) else data


def load(data: Any = None, **options: Any) -> Graph:
    """Return the graph that `gnnfair.train` would read. The `options` are its flags for the data."""
    options, in_memory = split_data(data, options)
    require_known("load", options, [*names_of(Source), "label"])
    return graph_for(
        Source(**take(Source, options)).absolute(), TaskOptions(label=options.get("label")), in_memory
    )


def model_graph(graph: Graph, config: Config, encoding: Encoding) -> Graph:
    """Return the graph that the model reads, in training and afterwards."""
    encoded = encoding.apply(graph, as_given=isinstance(config.settings, TreeOptions))
    if not config.mitigation.uses("drop-edges"):
        return encoded
    columns = {name: named_column(graph, name, "drop-edges") for name in config.task.sens_attr}
    groups = group_codes(pd.DataFrame(columns))
    return drop_within_groups(encoded, groups, share=config.mitigation.drop_share, seed=config.settings.seed)


def require_edges_matter(graph: Graph, config: Config) -> None:
    """A model that hears no neighbour still notices dropped clicks, if its fields are drawn from them."""
    has_clicks = graph.items is not None and not graph.items.are_users
    draws_fields = has_clicks and graph.fields is None and has_fields(graph)
    require(
        not config.mitigation.uses("drop-edges") or config.settings.reads_neighbours or draws_fields,
        f"drop-edges would change nothing: this model reads no edge of {graph.name}. Choose another "
        "--mitigation or --model.",
    )


def graph_for(source: Source, task: TaskOptions, in_memory: Any, *, prefers_items: bool = False) -> Graph:
    if in_memory is None:
        return load_graph(source, label=task.label, expected=task.sens_attr, prefers_items=prefers_items)
    if isinstance(in_memory, Graph):
        require(
            not (source.item_attr or source.category),
            "A Graph names its attributes and category in its Items.",
        )
        return in_memory
    return from_object(in_memory, item_attr=source.item_attr, category=source.category)
