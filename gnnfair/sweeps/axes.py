"""The data, models, mitigations and seeds of a study, in each way that a config may list them."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from gnnfair.checked import option_name
from gnnfair.data_process.options import PATHS
from gnnfair.errors import listing, require
from gnnfair.extras import import_named
from gnnfair.fairness.own_metrics import OwnMetric, named_metrics
from gnnfair.methods.options import BUILT_IN, method_name
from gnnfair.models.registry import canonical_name

POSTPROCESS = "postprocess"
MAX_SEEDS = 10_000
Options = dict[str, Any]
Axis = dict[str, Options]
"""By its name in the table, the options of each entry."""


def named_options(table: Any, where: str) -> Options:
    """Give each option one spelling, and leave out the empty ones."""
    require(isinstance(table, Mapping), f"{where} must hold options as name and value.")
    options = {option_name(str(name).lower()): value for name, value in table.items() if value is not None}
    require(len(options) == sum(value is not None for value in table.values()), f"{where} repeats an option.")
    return options


def as_list(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def data_axis(given: Any) -> Axis:
    axis = _axis(given, "data", "data")
    for name, options in axis.items():
        if options.keys().isdisjoint(PATHS):
            options.setdefault("data", name)
    return axis


def model_axis(given: Any) -> Axis:
    axis = {name: {"model": name} | options for name, options in _axis(given, "models", "model").items()}
    models = (options["model"] for options in axis.values())
    require(
        all(isinstance(model, str) or callable(model) for model in models), "Each of models needs one model."
    )
    return axis


def mitigation_axis(given: Any) -> Axis:
    """An entry runs the methods that it names. Its own name counts if it is made of methods."""
    axis = _axis(given, "mitigations", "mitigation")
    for name, options in axis.items():
        in_name, own = set(_methods(name)), _methods(options.get("mitigation"))
        known = {*BUILT_IN, "none", POSTPROCESS, *_labels(own), *(one for one in in_name if ":" in one)}
        # A free name must not look like a slip in a method's.
        is_free = not in_name <= known and "+" not in name
        require(is_free or in_name <= known, f"mitigations has no method {listing(sorted(in_name - known))}.")
        if is_free and "mitigation" not in options:
            claimed = [method for method in BUILT_IN if method in name.lower().replace("_", "-")]
            require(
                POSTPROCESS in options and not claimed,
                f"Give mitigations.{name} a mitigation, or name it after one: {listing(sorted(known))}.",
            )
        methods = own if is_free or "mitigation" in options else _methods(name)
        repair = options.pop(POSTPROCESS, POSTPROCESS in methods)
        options["mitigation"] = tuple(one for one in methods if one not in ("none", POSTPROCESS))
        runs = _labels(options["mitigation"])
        if repair is not False:
            runs.add(POSTPROCESS)
            options[POSTPROCESS] = {} if repair is True else named_options(repair, f"{name}'s {POSTPROCESS}")
        require(
            is_free or in_name - {"none"} == runs,
            f"mitigations.{name} would run {'+'.join(sorted(runs)) or 'none'}. Name it so.",
        )
    return axis


def read_metrics(
    given: Any, built_in: Callable[[str], str], *, reserved: Collection[str]
) -> tuple[list[str], dict[str, OwnMetric]]:
    """Return the names of metrics in their order, and the functions of those that are the user's own."""
    names, own = list[str](), dict[str, OwnMetric]()
    for entry in as_list(given):
        if isinstance(entry, str) and ":" not in entry:
            names.append(built_in(entry))
            continue
        functions = named_metrics(import_named(entry, "metric") if isinstance(entry, str) else entry)
        taken = functions.keys() & {*own, *reserved}
        require(
            not taken, f"The name {listing(taken)} is taken. Give your metric another, as in {{'mine': f}}."
        )
        names, own = [*names, *functions], own | functions
    return names, own


def seeds_of(given: Any) -> list[int]:
    """A number is a count."""
    seeds = range(given) if isinstance(given, Integral) and given is not True else as_list(given)
    require(
        1 <= len(seeds) <= MAX_SEEDS
        and all(isinstance(seed, Integral) and 0 <= int(seed) < 2**63 for seed in seeds),
        f"seeds must be a count from 1 to {MAX_SEEDS:,} or a list of whole numbers from 0, not {given!r}.",
    )
    require(len(set(seeds)) == len(seeds), f"A seed repeats, and would count twice: {listing(seeds)}.")
    return list(map(int, seeds))


def _axis(given: Any, key: str, option: str) -> Axis:
    if isinstance(given, Mapping):
        entries = [(str(name), entry) for name, entry in given.items()]
    else:
        entries = [(_name_of(entry, key), entry) for entry in as_list(given)]
    names = [name for name, _ in entries]
    require(names, f"{key} is empty.")
    require(
        len(set(names)) == len(names),
        f"{key} repeats a name: {listing(names)}. Name each entry in a table or dict.",
    )
    return {
        name: named_options(entry or {}, f"{key}.{name}")
        if entry is None or isinstance(entry, Mapping)
        else {option: os.fspath(entry) if isinstance(entry, os.PathLike) else entry}
        for name, entry in entries
    }


def _name_of(entry: Any, key: str) -> str:
    if key == "mitigations" and not isinstance(entry, Mapping):
        return "+".join(map(_short_name, _methods(entry))) or "none"
    require(not isinstance(entry, Mapping), f"Give each of {key} a name, as in [{key}.NAME].")
    if key == "models":
        return canonical_name(entry) if isinstance(entry, str) else _short_name(entry)
    return os.fspath(entry) if isinstance(entry, str | os.PathLike) else "data"


def _short_name(source: Any) -> str:
    return source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__)


def _methods(given: Any) -> list[Any]:
    """Return methods by their usual spelling, or as the objects and classes that they are."""
    parts = (part for one in as_list(given) for part in (one.split("+") if isinstance(one, str) else [one]))
    return [method_name(one.strip()) if isinstance(one, str) else one for one in parts if one is not None]


def _labels(methods: Iterable[Any]) -> set[str]:
    return {method_name(_short_name(one)) for one in methods}
