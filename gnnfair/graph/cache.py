"""Caching what is derived from a graph's arrays from one run to the next."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

from gnnfair.graph.types import Graph

Result = TypeVar("Result")
_store: ContextVar[dict[Any, Any] | None] = ContextVar("derived", default=None)


@contextmanager
def caching_in(store: dict[Any, Any]) -> Iterator[None]:
    """For runs on one graph that nobody changes. Elsewhere a caller may, so nothing is cached."""
    token = _store.set(store)
    try:
        yield
    finally:
        _store.reset(token)


def cached(derive: Callable[[Graph], Result]) -> Callable[[Graph], Result]:
    @wraps(derive)
    def recall(graph: Graph) -> Result:
        store = _store.get()
        if store is None:
            return derive(graph)
        # A mitigation or an encoding gives the model other arrays than the study's graph has.
        arrays = [graph.links, graph.fields]
        if graph.items is not None:
            arrays += [*graph.items.relations.values(), *graph.items.attributes.values()]
        if derive not in store or list(map(id, store[derive][0])) != list(map(id, arrays)):
            store[derive] = arrays, derive(graph)
        return store[derive][1]

    return recall
