"""From a study's config to the rows of its table, each with the options of its runs."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

from gnnfair.checked import option_name
from gnnfair.config import DEFAULT_MODEL, STUDY_MODEL, Config, default_model, names_of, option_kinds
from gnnfair.data_process.options import PATHS, SYNTHETIC, Source
from gnnfair.errors import InputError, listing, require
from gnnfair.fairness import RandomizedPostProcessor
from gnnfair.fairness.metrics import parse_metric
from gnnfair.fairness.postprocessing import goal
from gnnfair.graph import Graph
from gnnfair.methods.options import Mitigation
from gnnfair.models.registry import TREES, canonical_name
from gnnfair.names import find_name
from gnnfair.runs.store import run_name
from gnnfair.runs.studies import PERFORMANCE, RESERVED, USUAL_METRICS, Variant
from gnnfair.sweeps import axes
from gnnfair.sweeps.axes import POSTPROCESS, Options, as_list, named_options
from gnnfair.training.columns import with_usual_task
from gnnfair.training.options import Hardware, TaskOptions

USUAL_SEEDS, MAX_VARIANTS, MAX_RUNS = 10, 5_000, 100_000
_DIGITS = 16  # two hashes that met would silently stand for each other
_WEIGHTING = "weight_balanced"
_TOP = "the top level"
_AXES = ("data", "model", "mitigation")
# Where each of these may stand, so that a row's name always says what was run.
_HOMES = {
    "model": "models",
    "data": "data",
    "mitigation": "mitigations",
    POSTPROCESS: "mitigations",
    "seed": "seeds",
} | dict.fromkeys(names_of(Hardware), _TOP)
_KEYS = ("title", "seeds", "data", "models", "mitigations", "metrics", "settings", "override", "published")


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a variant's runs are made."""

    variant: Variant
    model: Any
    options: Options
    in_memory: Any
    repair: Options | None
    """The settings of the post-processing that follows, if any does."""

    def config(self, **more: Any) -> Config:
        return Config.of(self.model, self.options | more)

    @cached_property
    def code(self) -> list[str]:
        """The digests of the user's own model and methods."""
        return self.config().code_digests()


@dataclass(frozen=True, eq=False)
class Plan:
    title: str
    metrics: list[str]
    seeds: list[int]
    recipes: list[Recipe]
    own_metrics: dict[str, Callable[..., float]]
    """The functions behind those `metrics` that are the user's own."""

    @property
    def device(self) -> str:
        networks = (one for one in self.recipes if canonical_name(one.model) not in TREES)
        return next((one.config().hardware.requested for one in networks), "cpu")


@dataclass(eq=False)
class _Layer:
    """One table of the config. A later layer's option replaces an earlier one's."""

    where: str
    fixed: Options
    swept: dict[str, list[Any]]
    published: dict[str, float]
    used: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, options: Options, where: str, home: str) -> "_Layer":
        fixed = dict(options)
        sweeps = named_options(fixed.pop("settings", {}), f"The settings of {where}")
        swept = {name: as_list(values) for name, values in sweeps.items()}
        for name, values in swept.items():
            require(name not in fixed, f"{where} has {name} both by itself and among its settings.")
            require(len(set(map(str, values))) == len(values) > 0, f"{name} needs values that differ.")
        require(
            len(as_list(fixed.get("label"))) == 1,
            "A run has one label. To try several, list them under [settings].",
        )
        for name in [*swept, *(name for name in fixed if _HOMES.get(name) != home)]:
            require(
                name not in _HOMES, f"{name} cannot stand in {where}. It belongs under {_HOMES.get(name)}."
            )
        published = named_options(fixed.pop("published", {}), f"published in {where}")
        require(
            all(isinstance(v, int | float) and math.isfinite(v) for v in published.values()),
            "published takes numbers.",
        )
        return cls(
            where, fixed, swept, {parse_metric(name, PERFORMANCE): float(v) for name, v in published.items()}
        )


def plan_of(config: Mapping[str, Any], chosen_data: Mapping[str, Any] | None = None) -> Plan:
    """`chosen_data` keeps only the data of these names, each at its new place unless that is None."""
    top = named_options(config, "The config")
    title = str(top.pop("title", "Study"))
    built_in = partial(parse_metric, also=PERFORMANCE)
    has_metrics = "metrics" in top
    metrics, own_metrics = axes.read_metrics(top.pop("metrics", USUAL_METRICS), built_in, reserved=RESERVED)
    require(metrics, "metrics is empty.")
    if "seed" in top:
        top["seed"] = as_list(top["seed"])
    require(
        len(as_list(top.get("mitigation"))) < 2,
        'Write mitigations = ["a", "b"] for each in turn, or mitigations = ["a+b"] for both at once.',
    )
    seeds = axes.seeds_of(_either(top, "seeds", "seed", USUAL_SEEDS))
    has_files = not top.keys().isdisjoint(PATHS)
    data = axes.data_axis(top.pop("data", SYNTHETIC[0])) if "data" in top or not has_files else {"data": {}}
    is_model_named = not top.keys().isdisjoint(["models", "model"])
    inner = (top, top.get("settings"), *data.values())
    usual_model = default_model(
        option_name(str(name)) for one in inner if isinstance(one, Mapping) for name in one
    )
    if all(isinstance(place := one.get("data"), str) and place in SYNTHETIC for one in data.values()):
        usual_model = STUDY_MODEL
    entries = (
        data,
        axes.model_axis(_either(top, "models", "model", usual_model)),
        axes.mitigation_axis(_either(top, "mitigations", "mitigation", "none")),
    )
    overrides = [_override(table, entries) for table in as_list(top.pop("override", []))]
    layers = [
        {name: _Layer.of(options, f"{_HOMES[axis]}.{name}", _HOMES[axis]) for name, options in entry.items()}
        for axis, entry in zip(_AXES, entries, strict=True)
    ]
    shared, places = _Layer.of(top, "the config", _TOP), _places(chosen_data, list(data))
    recipes: list[Recipe] = []
    for names in product(*entries):
        stack = [shared, *(of_axis[name] for of_axis, name in zip(layers, names, strict=True))]
        stack += [layer for wanted, layer in overrides if all(map(list.__contains__, wanted, names))]
        recipes += _recipes(names, stack, places.get(names[0]))
        require(len(recipes) <= MAX_VARIANTS, f"A study may have {MAX_VARIANTS:,} rows at most.")
    for layer in [
        shared,
        *(one for of_axis in layers for one in of_axis.values()),
        *(one for _, one in overrides),
    ]:
        unused = (layer.fixed.keys() | layer.swept.keys()) - layer.used
        keys = f" Beside train's options it may have: {listing(_KEYS)}." * (layer is shared)
        require(not unused, f"No model or mitigation takes {listing(sorted(unused))} in {layer.where}.{keys}")
    recipes = [one for one in _weighted_alike(recipes) if one.variant.data in places]
    if not is_model_named and usual_model == DEFAULT_MODEL:  # each graph then decides
        recipes = [replace(one, model=None) for one in recipes]
    require(len(recipes) * len(seeds) <= MAX_RUNS, f"A study may have {MAX_RUNS:,} runs at most.")
    if not has_metrics and any(one.variant.settings and not one.options.get("folds") for one in recipes):
        metrics.append("val_accuracy")  # a setting chosen by its test figures would be flattered
    return Plan(title, list(dict.fromkeys(metrics)), seeds, _published_once(recipes), own_metrics)


def _weighted_alike(recipes: list[Recipe]) -> list[Recipe]:
    """Where the models' class weights would differ, leave them off wherever the config does not ask for them.

    Class weights alone can triple a gap, which would pass for a difference between the models.
    """
    weighted = [getattr(one.config().settings, _WEIGHTING, None) for one in recipes]
    if not {True, False} <= set(weighted):
        return recipes
    return [
        replace(one, options={_WEIGHTING: False} | one.options) if is_weighted else one
        for one, is_weighted in zip(recipes, weighted, strict=True)
    ]


def _published_once(recipes: list[Recipe]) -> list[Recipe]:
    """Published figures stand beside one row, which is one without a mitigation if there is any."""
    owners: dict[tuple, Recipe] = {}
    for recipe in sorted(recipes, key=lambda one: bool(one.options["mitigation"]) or one.repair is not None):
        variant = recipe.variant
        owners.setdefault((variant.data, variant.model, *variant.published.items()), recipe)
    kept = set(owners.values())
    return [
        one if one in kept else replace(one, variant=replace(one.variant, published={})) for one in recipes
    ]


def _either(top: Options, plural: str, singular: str, default: Any) -> Any:
    require(plural not in top or singular not in top, f"Give {plural} or {singular}, not both.")
    return top.pop(plural, top.pop(singular, default))


def _entry_named(name: Any, known: list[str], axis: str) -> str:
    found = find_name(str(name), known)
    require(found is not None, f"The study has no {axis} {name!r}. Choose from: {listing(known)}.")
    return str(found)


def _places(chosen: Mapping[str, Any] | None, known: list[str]) -> dict[str, Any]:
    if not chosen:
        return dict.fromkeys(known)
    return {_entry_named(name, known, "data"): place for name, place in chosen.items()}


def _override(table: Any, entries: tuple[axes.Axis, ...]) -> tuple[list[list[str]], _Layer]:
    """Return the names that it holds for on each axis, and its options."""
    options = named_options(table, "Each override")
    when = named_options(options.pop("when", None), "An override's when")
    require(when.keys() <= set(_AXES), f"An override's when takes {listing(_AXES)}.")
    wanted = [
        [_entry_named(name, list(entry), axis) for name in as_list(when.get(axis, list(entry)))]
        for axis, entry in zip(_AXES, entries, strict=True)
    ]
    return wanted, _Layer.of(options, f"the override for {listing(when.values())}", "data")


def _recipes(names: tuple[str, ...], stack: list[_Layer], place: Any) -> Iterator[Recipe]:
    own = {name: value for layer in stack for name, value in layer.fixed.items() if name in _HOMES}
    known = {
        *_HOMES,
        *(name for kind in option_kinds(own["model"], own["mitigation"]) for name in names_of(kind)),
    }
    of_repair = set(names_of(goal.Settings)) - known if POSTPROCESS in own else set()
    fixed: Options = {}
    swept: dict[str, list[Any]] = {}
    for layer in stack:
        for name in [*layer.fixed, *layer.swept]:
            if name in known | of_repair and not Mitigation.would_ignore(name, own["mitigation"]):
                layer.used.add(name)
                fixed.pop(name, None)
                swept.pop(name, None)
                source, target = (layer.fixed, fixed) if name in layer.fixed else (layer.swept, swept)
                target[name] = source[name]
    require(
        math.prod(map(len, swept.values())) <= MAX_VARIANTS,
        f"A study may have {MAX_VARIANTS:,} rows at most.",
    )
    model, repair = fixed.pop("model"), fixed.pop(POSTPROCESS, None)
    in_memory = None
    data = fixed.pop("data", None)
    if place is not None:
        data, fixed = place, {name: value for name, value in fixed.items() if name not in PATHS}
    if isinstance(data, str | os.PathLike):
        fixed["data"] = os.fspath(data)
    else:
        in_memory = data
    published = {name: value for layer in stack for name, value in layer.published.items()}
    for values in product(*swept.values()):
        settings = dict(zip(swept, values, strict=True))
        shown = {name: ",".join(map(str, as_list(value))) for name, value in settings.items()}
        variant = Variant(names[0], names[1], names[2], shown, published)
        options = fixed | settings
        more = {name: options.pop(name) for name in of_repair & options.keys()}
        yield _checked(Recipe(variant, model, options, in_memory, None if repair is None else repair | more))


def _checked(recipe: Recipe) -> Recipe:
    """A slip in the last row should not wait for the hours that the others take."""
    try:
        recipe.config()
        if recipe.repair is not None:
            goal.Settings(**RandomizedPostProcessor().set_params(**recipe.repair).get_params())
    except InputError as error:
        hint = (
            " To try each of several values, list them under [settings]." if ", not [" in str(error) else ""
        )
        raise InputError(f"{recipe.variant.name} on {recipe.variant.data}: {error}{hint}") from error
    return recipe


def run_names(recipe: Recipe, seed: int, graph: Graph, digest: str) -> tuple[str, str | None]:
    """Return the training's name, and that of the post-processing if one follows.

    A name is a hash of all that decides the result, so equal runs are one.
    """
    config = recipe.config(seed=seed).on(graph)
    # The digest leaves out what the data says to predict and compare.
    config = replace(config, task=with_usual_task(config.task, graph))
    resolved, plain_task = config.to_dict(), asdict(TaskOptions())
    # Not every option: a later release adds some, and would then repeat every run.
    chosen = {name for name in recipe.options if name in resolved and name not in names_of(Source)}
    chosen -= plain_task.keys()
    chosen |= {name for name, value in plain_task.items() if resolved[name] != value}
    identity = {name: resolved[name] for name in sorted(chosen)}
    identity |= {"model": resolved["model"], "seed": seed, "data": digest, "fused": config.hardware.fused}
    identity |= {"code": recipe.code} if recipe.code else {}
    if recipe.repair is None:
        return run_name(identity, _DIGITS), None
    return run_name(identity, _DIGITS), run_name(
        identity | {"repair": sorted(recipe.repair.items())}, _DIGITS
    )
