"""The data, models, mitigations and seeds of a study, in each way that a config may list them."""

import os
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from gnnfair.checked import option_name
from gnnfair.data_process.options import PATHS
from gnnfair.errors import listing, require
from gnnfair.methods.options import BUILT_IN
from gnnfair.models.registry import canonical_name
from gnnfair.runs.studies import metric_named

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
    models = [options["model"] for options in axis.values()]
    require(
        all(isinstance(model, str | type) for model in models), "Each of models needs one model, by name."
    )
    classes = {model for model in models if isinstance(model, type)}
    require(
        len(set(map(canonical_name, classes))) == len(classes),
        "Two models are different classes of one name, so their runs cannot be told apart. Rename one.",
    )
    return axis


def mitigation_axis(given: Any) -> Axis:
    """An entry runs the methods that it names. Its own name counts if it is made of methods."""
    axis, known = _axis(given, "mitigations", "mitigation"), {"none", *BUILT_IN, POSTPROCESS}
    for name, options in axis.items():
        in_name = set(_methods(name))
        # A free name must not look like a slip in a method's.
        is_free = not in_name <= known and "+" not in name
        require(is_free or in_name <= known, f"mitigations has no method {listing(sorted(in_name - known))}.")
        if is_free and "mitigation" not in options:
            claimed = [method for method in ("none", *BUILT_IN) if method in "+".join(in_name)]
            require(
                POSTPROCESS in options and not claimed,
                f"Give mitigations.{name} a mitigation, or name it after one: {listing(sorted(known))}.",
            )
        methods = set(_methods(options.get("mitigation", () if is_free else name))) - {"none"}
        repair = options.pop(POSTPROCESS, POSTPROCESS in methods)
        options["mitigation"] = tuple(sorted(methods - {POSTPROCESS}))
        if repair is not False:
            methods.add(POSTPROCESS)
            options[POSTPROCESS] = {} if repair is True else named_options(repair, f"{name}'s {POSTPROCESS}")
        require(
            is_free or in_name - {"none"} == methods,
            f"mitigations.{name} would run {'+'.join(sorted(methods)) or 'none'}. Name it so.",
        )
    return axis


def metrics_of(given: Any) -> tuple[list[str], dict[str, Callable[..., float]]]:
    """Return the metrics' names, and the functions of those that are the user's own."""
    names = list(dict.fromkeys(map(metric_named, as_list(given))))
    require(names, "metrics is empty.")
    return names, {}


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
    require(len(set(names)) == len(names), f"{key} repeats a name: {listing(names)}.")
    return {
        name: named_options(entry or {}, f"{key}.{name}")
        if entry is None or isinstance(entry, Mapping)
        else {option: os.fspath(entry) if isinstance(entry, os.PathLike) else entry}
        for name, entry in entries
    }


def _name_of(entry: Any, key: str) -> str:
    if isinstance(entry, type):
        return entry.__name__
    if key == "mitigations" and not isinstance(entry, Mapping):
        return "+".join(_methods(entry)) or "none"
    require(isinstance(entry, str | os.PathLike), f"Give each of {key} a name, as in [{key}.NAME].")
    return canonical_name(entry) if key == "models" else os.fspath(entry)


def _methods(given: Any) -> list[str]:
    words = (word for part in as_list(given) if part is not None for word in str(part).split("+"))
    return [word.strip().lower().replace("_", "-") for word in words]
