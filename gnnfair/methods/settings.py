"""The settings of a method, and those of the built-in ones. They load without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from gnnfair.checked import Checked
from gnnfair.errors import listing, require
from gnnfair.models.settings import geometric
from gnnfair.names import metric_key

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
