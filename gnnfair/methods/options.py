"""The built-in methods' settings and the registry of methods. They load without torch."""

import copy
import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, make_dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from gnnfair.checked import Checked, flag
from gnnfair.errors import InputError, listing, require
from gnnfair.models.registry import import_plug_in, path_of
from gnnfair.models.settings import geometric
from gnnfair.names import metric_key

if TYPE_CHECKING:
    from gnnfair.methods.method import Method

MethodSource = Any
"""A name, `module:Class`, a subclass of `Method`, or an object of one."""
ENTRY_POINTS = "gnnfair.methods"
HOOKS = (
    *("fit", "edit_graph", "edit_model", "setup", "weigh", "start", "edit_epoch", "sample", "step", "loss"),
    *("penalty", "predict", "validation_penalty", "cost", "figures", "rank"),
)
METRICS = ("statistical_parity", "equal_opportunity", "equalized_odds")


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """A method's options. Each field is a flag, a config key and a keyword."""

    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """By field, the values that `pareto` tries. The first should turn the method off."""


@dataclass(frozen=True, kw_only=True)
class GapSettings(Settings):
    mitigation_metric: tuple[str, ...] = ()
    """The gaps to close: equalized-odds (default), equal-opportunity, statistical-parity (fairgnn's)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        metrics = dict.fromkeys(map(metric_key, self.mitigation_metric))
        object.__setattr__(self, "mitigation_metric", tuple(metrics))
        require(metrics.keys() <= set(METRICS), f"--mitigation-metric: choose from {listing(METRICS)}.")


@dataclass(frozen=True, kw_only=True)
class FadingSettings(GapSettings):
    fade: bool = True
    """Let the penalty and the adversary fade out as the model nears guessing, lest it collapse."""


@dataclass(frozen=True, kw_only=True)
class PenaltySettings(FadingSettings):
    search_space: ClassVar = {"penalty_weight": [0.0, *geometric(0.05, 5.0, 21)]}

    penalty_weight: float = 0.5
    """The weight of the gap beside the cross-entropy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("penalty_weight", 0)


@dataclass(frozen=True, kw_only=True)
class AdversarySettings(FadingSettings):
    search_space: ClassVar = {"adversary_weight": [0.0, *geometric(0.3, 30.0, 21)]}

    adversary_weight: float = 3.0
    """The weight of what the adversary learns of the group."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("adversary_weight", 0)


@dataclass(frozen=True, kw_only=True)
class FairGNNSettings(AdversarySettings, PenaltySettings):
    search_space: ClassVar = PenaltySettings.search_space | AdversarySettings.search_space


@dataclass(frozen=True, kw_only=True)
class DropEdgesSettings(Settings):
    search_space: ClassVar = {"drop_share": [step / 20 for step in range(21)]}

    drop_share: float = 0.5
    """The share of the edges within a group that drop-edges removes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("drop_share", 0, 1)


@dataclass(frozen=True, kw_only=True)
class SelectSettings(GapSettings):
    search_space: ClassVar = {"select_weight": [0.0, *geometric(0.1, 10.0, 21)]}

    select_weight: float = 1.0
    """How much validation accuracy select gives up for a unit of gap."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("select_weight", 0)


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

    def make(self) -> "Method":
        """Return a new object, so that no run sees what another has learnt."""
        if isinstance(self.source, str | type):
            kind = method_class(self.source)
            try:
                inspect.signature(kind).bind()
            except TypeError as error:
                raise InputError(
                    f"The method {self.name} needs arguments. Give an object, or make them its Settings."
                ) from error
            method = kind()
        else:
            method = copy.deepcopy(self.source)
        require(hasattr(method, "settings"), f"The __init__ of {self.name} must call super().__init__().")
        require(
            method.has(*HOOKS),
            f"The method {self.name} would change nothing. Write one of: {listing(HOOKS)}.",
        )
        method.settings = self.settings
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
