"""The `data` argument, in any of its forms."""

import os
from typing import Any

from gnnfair.config import Config
from gnnfair.data_process.loading import load_graph
from gnnfair.data_process.objects import from_object
from gnnfair.errors import require
from gnnfair.graph import Graph


def split_data(data: Any) -> tuple[dict[str, str], Any]:
    """Return the option for a name or a path, and the object for a graph in memory."""
    if isinstance(data, str | os.PathLike):
        return {"data": os.fspath(data)}, None
    return {}, data


def graph_for(config: Config, in_memory: Any) -> Graph:
    source, task = config.source, config.task
    if in_memory is None:
        return load_graph(
            source, label=task.label, expected=task.sens_attr, prefers_items=config.settings.prefers_items
        )
    if isinstance(in_memory, Graph):
        require(
            not (source.item_attr or source.category),
            "A Graph names its attributes and category in its Items.",
        )
        return in_memory
    return from_object(in_memory, item_attr=source.item_attr, category=source.category)
