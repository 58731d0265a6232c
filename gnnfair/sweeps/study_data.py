"""A study's graphs, each read once."""

from dataclasses import dataclass, field
from typing import Any

from gnnfair.config import Config
from gnnfair.errors import warn
from gnnfair.graph import Graph
from gnnfair.sweeps.plan import Recipe
from gnnfair.sweeps.workers.jobs import Failure, attempt
from gnnfair.training.data import graph_for, split_data


@dataclass(frozen=True, eq=False)
class Data:
    graph: Graph
    digest: str
    derived: dict[Any, Any] = field(default_factory=dict)
    """What a worker's runs have worked out from the graph."""


class Shelf:
    def __init__(self) -> None:
        self._loaded: dict[Any, Data | Failure] = {}

    def load(self, recipe: Recipe) -> Data | Failure:
        config = recipe.config()
        wants_items = config.settings.prefers_items
        key = config.source, config.task.label, config.task.sens_attr, wants_items, id(recipe.in_memory)
        if key not in self._loaded:
            loaded = attempt(_read, config, recipe.in_memory)
            if isinstance(loaded, Failure):
                if loaded not in self._loaded.values():
                    warn(f"{recipe.variant.data} cannot be read, so its runs fail: {loaded.message}")
            else:
                # One object for equal graphs, which a worker is then sent once.
                known = (one for one in self._loaded.values() if not isinstance(one, Failure))
                loaded = next((one for one in known if _is_same(one, loaded)), loaded)
            self._loaded[key] = loaded
        return self._loaded[key]


def _read(config: Config, in_memory: Any) -> Data:
    graph = graph_for(
        config.source, config.task, split_data(in_memory, {})[1], prefers_items=config.settings.prefers_items
    )
    return Data(graph, graph.digest())


def _is_same(one: Data, other: Data) -> bool:
    return one.digest == other.digest and all(
        getattr(one.graph, name) == getattr(other.graph, name) for name in ("name", "usual", "legend")
    )
