"""All the options of one run, under one flat set of names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnfair.checked import flag, option_name
from gnnfair.data_process.options import PATHS, Source
from gnnfair.errors import listing, require
from gnnfair.methods import options as method_registry
from gnnfair.methods.options import READERS, Choice, Mitigation
from gnnfair.models.registry import BUILT_IN, TREES, canonical_name, model_source, settings_class
from gnnfair.models.settings import Settings
from gnnfair.models.trees.options import TreeOptions
from gnnfair.training.options import Hardware, TaskOptions

if TYPE_CHECKING:
    from gnnfair.graph import Graph

DEFAULT_MODEL, STUDY_MODEL = "linkx", "catgcn"
RUNS = Path("runs")  # where results go without --out


def names_of(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]


def take(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the options that the dataclass `kind` has."""
    return {name: options[name] for name in names_of(kind) if name in options}


def require_known(job: str, options: Mapping[str, Any], known: Collection[str]) -> None:
    unknown = options.keys() - known
    require(not unknown, f"{job} takes no option {listing(unknown)}.")


def default_model(options: Iterable[str]) -> str:
    """Return the model of a run that names none, as far as the names of its options tell."""
    own = {*names_of(settings_class(STUDY_MODEL)), *PATHS} - set(names_of(settings_class(DEFAULT_MODEL)))
    return DEFAULT_MODEL if own.isdisjoint(options) else STUDY_MODEL


def option_kinds(model: Any, mitigation: Any = ()) -> tuple[type, ...]:
    """Return the dataclasses whose fields are the options of a run with this model and these methods."""
    own = [method_registry.settings_class(source) for source in method_registry.listed(mitigation)]
    return Source, TaskOptions, Mitigation, Hardware, *own, settings_class(model)


@dataclass(frozen=True)
class Config:
    model: Any
    """A name, a subclass of `Model`, a torch module, or a function that makes a module."""
    source: Source
    task: TaskOptions
    mitigation: Mitigation
    hardware: Hardware
    settings: Settings | TreeOptions
    given: Mapping[str, Any]
    """The model's settings that the user chose, as against its defaults."""
    methods: tuple[Choice, ...] = ()
    is_model_named: bool = True

    def __post_init__(self) -> None:
        has_threshold = self.task.threshold != TaskOptions.threshold
        self.settings.require_fits(self.mitigation.names, has_threshold=has_threshold)

    @classmethod
    def of(cls, model: Any, options: Mapping[str, Any]) -> "Config":
        options = {option_name(name): value for name, value in options.items()}
        is_named, model = model is not None, default_model(options) if model is None else model
        kinds = option_kinds(model)
        known = [name for kind in kinds for name in names_of(kind)]
        require(len(set(known)) == len(known), f"{model} has a setting with the name of a general option.")
        of_methods = (
            method_registry.setting_names(method_registry.listed(options.get("mitigation"))) - READERS.keys()
        )
        clashes = sorted(of_methods.intersection(known))
        require(
            not clashes, f"A method's setting {listing(clashes)} has the name of another option. Rename it."
        )
        unknown = [flag(name) for name in options if name not in known and name not in of_methods]
        require(not unknown, f"The model {canonical_name(model)} has no option {listing(unknown)}.")
        source, task, mitigation, hardware, settings = (kind(**take(kind, options)) for kind in kinds)
        chosen = method_registry.choose_methods(mitigation, options)
        given = take(kinds[-1], options)
        return cls(model, source.absolute(), task, mitigation, hardware, settings, given, chosen, is_named)

    def on(self, graph: "Graph") -> "Config":
        """Fill in what depends on whether the data is the study's: the model, and its defaults."""
        model, given = self.model, dict(self.given)
        if not graph.usual.is_of_study:
            given = self.settings.for_own_data(given) | given
        elif not self.is_model_named:
            model = STUDY_MODEL
            unknown = listing(flag(name) for name in given.keys() - set(names_of(settings_class(model))))
            require(
                not unknown,
                f"This data trains {model} unless you give --model, and that has no option {unknown}.",
            )
        return replace(self, model=model, settings=settings_class(model)(**given), given=given)

    def to_dict(self) -> dict[str, Any]:
        """Return what decides the result, as `--config` takes it. The hardware is no part of that."""
        options = asdict(self.source) | asdict(self.task) | vars(self.mitigation)
        for choice in self.methods:
            options |= asdict(choice.settings)
        options |= {"mitigation": self.mitigation.names} | asdict(self.settings)
        del options["download"]  # a stored config never reaches the network by itself
        return {"model": canonical_name(self.model)} | options

    def code_digests(self) -> list[str]:
        """Tell apart the user's own models and methods that have one name."""
        sources = [] if canonical_name(self.model) in BUILT_IN | TREES else [model_source(self.model)]
        own = [choice for choice in self.methods if choice.source not in method_registry.BUILT_IN]
        if not (sources or own):
            return []
        from gnnfair.models.code_digest import code_digest  # imports torch

        return [*map(code_digest, sources), *(code_digest(one.code) + repr(one.settings) for one in own)]
