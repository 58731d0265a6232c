"""The registry of methods, and a run's choice among them. It loads without torch."""

import copy
import inspect
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, make_dataclass, replace
from typing import TYPE_CHECKING, Any

from gnnfair.checked import Checked, flag
from gnnfair.errors import InputError, listing, require
from gnnfair.methods.settings import (
    AdversarySettings,
    DropEdgesSettings,
    FairGNNSettings,
    PenaltySettings,
    SelectSettings,
    Settings,
)
from gnnfair.models.registry import import_plug_in, path_of

if TYPE_CHECKING:
    from gnnfair.methods.method import Method

MethodSource = Any
"""A name, `module:Class`, a subclass of `Method`, or an object of one."""
ENTRY_POINTS = "gnnfair.methods"
HOOKS = (
    *("fit", "edit_graph", "edit_model", "setup", "weigh", "start", "edit_epoch", "sample", "step", "loss"),
    *("penalty", "predict", "validation_penalty", "cost", "figures", "rank"),
)
BUILT_IN: dict[str, tuple[str, type[Settings]]] = {
    "reweight": ("gnnfair.methods.reweight:Reweight", Settings),
    "balanced-sampling": ("gnnfair.methods.balanced_sampling:BalancedSampling", Settings),
    "penalty": ("gnnfair.methods.penalty:Penalty", PenaltySettings),
    "adversary": ("gnnfair.methods.adversary:Adversary", AdversarySettings),
    "fairgnn": ("gnnfair.methods.fairgnn:FairGNN", FairGNNSettings),
    "drop-edges": ("gnnfair.methods.drop_edges:DropEdges", DropEdgesSettings),
    "select": ("gnnfair.methods.select:Select", SelectSettings),
}
# By setting, the built-in methods that read it.
READERS = {
    field.name: tuple(name for name, (_, kind) in BUILT_IN.items() if hasattr(kind, field.name))
    for _, settings in BUILT_IN.values()
    for field in fields(settings)
}


@dataclass(frozen=True, kw_only=True)
class _Chosen(Checked):
    mitigation: tuple[MethodSource, ...] = ()
    """Any of reweight, balanced-sampling, penalty, adversary, fairgnn, drop-edges, select, module:Class."""


@dataclass(frozen=True, kw_only=True)
class Mitigation(SelectSettings, DropEdgesSettings, FairGNNSettings, _Chosen):
    """The methods of a run, with the settings of all the built-in ones."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "mitigation", listed(self.mitigation))
        require(
            not (self.uses("reweight") and self.uses("balanced-sampling")),
            "reweight and balanced-sampling correct the same imbalance. Give one of them.",
        )
        read = setting_names(self.mitigation)
        for name, methods in READERS.items():
            default = getattr(Mitigation, name)
            typed = f"no_{name}" if default is True else name
            require(
                name in read or getattr(self, name) == default,
                f"{flag(typed)} has no effect without --mitigation {' or '.join(methods)}.",
            )

    @staticmethod
    def would_ignore(setting: str, methods: Collection[Any]) -> bool:
        return setting in READERS and setting not in setting_names(methods)

    def uses(self, *methods: str) -> bool:
        return any(method in self.mitigation for method in methods)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(method_name, self.mitigation))

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.mitigation_metric or ("statistical_parity" if self.uses("fairgnn") else "equalized_odds",)


@dataclass(frozen=True)
class Choice:
    """One method of a run: a name, a class or an object, with its settings."""

    source: Any
    settings: Settings

    @property
    def name(self) -> str:
        return method_name(self.source)

    @property
    def code(self) -> Any:
        """The class or the object."""
        return method_class(self.source) if isinstance(self.source, str) else self.source

    def make(self) -> "Method":
        """Return a new object, so that no run sees what another has learnt."""
        kind = method_class(self.source)
        if isinstance(self.source, str | type):
            try:
                inspect.signature(kind.__init__).bind(None)
            except TypeError as error:
                raise InputError(
                    f"The method {self.name} needs arguments. Give an object, or make them its Settings."
                ) from error
            method = kind._made_with(self.settings, (), {})
        else:
            method = copy.deepcopy(self.source)
            if getattr(method, "settings", self.settings) != self.settings:
                method = kind._made_with(self.settings, *method._arguments)
        require(hasattr(method, "training"), f"The __init__ of {self.name} must call super().__init__().")
        require(
            method.has(*HOOKS),
            f"The method {self.name} would change nothing. Write one of: {listing(HOOKS)}.",
        )
        return method


def choose_methods(mitigation: Mitigation, options: Mapping[str, Any]) -> tuple[Choice, ...]:
    """The `options` that a method has replace its defaults, or the settings of an object."""
    included = ("penalty", "adversary") if mitigation.uses("fairgnn") else ()
    choices = []
    for source in mitigation.mitigation:
        if source not in included:
            kind = settings_class(source)
            given = {field.name: options[field.name] for field in fields(kind) if field.name in options}
            choices.append(Choice(source, replace(getattr(source, "settings", None) or kind(), **given)))
    return tuple(choices)


def mitigation_class(methods: Any) -> type[Mitigation]:
    """Return `Mitigation` with the settings of the user's own methods too, for the command line."""
    own = dict.fromkeys(map(settings_class, listed(methods)))
    bases = [kind for kind in own if not issubclass(Mitigation, kind)]
    if not bases:
        return Mitigation
    kind = make_dataclass("Mitigation", [], bases=(*bases, Mitigation), frozen=True, kw_only=True)
    kind.__module__ = __name__  # cyclopts makes no flags of a class that seems to be Python's own
    return kind


def listed(given: Any) -> tuple[Any, ...]:
    """Return each method once: the built-in ones by name, and then the others in the order given."""
    sources = given if isinstance(given, list | tuple) else [given]
    sources = [method_name(one) if isinstance(one, str) else one for one in sources if one is not None]
    others = dict.fromkeys(one for one in sources if one not in BUILT_IN and one != "none")
    names = list(map(method_name, others))
    require(len(set(names)) == len(names), f"A method is given twice: {listing(names)}.")
    return (*sorted(BUILT_IN.keys() & sources), *others)


def method_name(source: Any) -> str:
    if isinstance(source, str):
        spelled = source.lower().replace("_", "-")
        return source if ":" in source else spelled if spelled in BUILT_IN else source.lower()
    return path_of(source)


def setting_names(methods: Iterable[Any]) -> set[str]:
    sources = listed(list(methods))
    names = {field.name for source in sources for field in fields(settings_class(source))}
    # Any method may ask its batch for the run's gap.
    return names if set(sources) <= BUILT_IN.keys() else names | {"mitigation_metric"}


def settings_class(source: Any) -> type[Settings]:
    if source in BUILT_IN:
        return BUILT_IN[source][1]
    kind = method_class(source).Settings
    require(
        issubclass(kind, Settings) and "__dataclass_fields__" in vars(kind),
        f"The Settings of {method_name(source)} must extend gnnfair.Method.Settings, "
        "under @dataclass(frozen=True, kw_only=True).",
    )
    return kind


def method_class(source: Any) -> "type[Method]":
    """Return the class of a built-in name, an entry point's name, `module:Class` or an object."""
    if isinstance(source, str):
        targets = {name: target for name, (target, _) in BUILT_IN.items()}
        source = import_plug_in(source, "method", ENTRY_POINTS, targets)
    from gnnfair.methods.method import Method

    kind = source if isinstance(source, type) else type(source)
    require(issubclass(kind, Method), f"{path_of(kind)} is not a subclass of gnnfair.Method.")
    return kind
