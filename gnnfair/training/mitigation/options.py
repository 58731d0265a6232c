"""Which mitigations a run uses, and how strongly."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from gnnfair.checked import Checked, flag
from gnnfair.errors import listing, require

Method = Literal[
    "none", "reweight", "balanced-sampling", "penalty", "adversary", "fairgnn", "drop-edges", "select"
]
METRICS = ("statistical_parity", "equal_opportunity", "equalized_odds")
# By setting, the methods that read it.
READERS = {
    "penalty_weight": ("penalty", "fairgnn"),
    "adversary_weight": ("adversary", "fairgnn"),
    "fade": ("penalty", "adversary", "fairgnn"),
    "drop_share": ("drop-edges",),
    "select_weight": ("select",),
    "mitigation_metric": ("penalty", "adversary", "fairgnn", "select"),
}


@dataclass(frozen=True, kw_only=True)
class Mitigation(Checked):
    mitigation: tuple[Method, ...] = ()
    """One or more ways to train a fairer model."""
    mitigation_metric: tuple[str, ...] = ()
    """The gaps to close: statistical-parity (fairgnn's default), equal-opportunity, or equalized-odds
    (the others' default)."""
    penalty_weight: float = 0.5
    """The weight of the gap beside the cross-entropy."""
    adversary_weight: float = 3.0
    """The weight of what the adversary learns of the group."""
    fade: bool = True
    """Let the penalty and the adversary fade out as the model nears guessing, lest it collapse."""
    drop_share: float = 0.5
    """The share of the edges within a group that drop-edges removes."""
    select_weight: float = 1.0
    """How much validation accuracy select gives up for a unit of gap."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "mitigation", tuple(sorted(set(self.mitigation) - {"none"})))
        metrics = dict.fromkeys(name.lower().replace("-", "_") for name in self.mitigation_metric)
        object.__setattr__(self, "mitigation_metric", tuple(metrics))
        require(metrics.keys() <= set(METRICS), f"--mitigation-metric: choose from {listing(METRICS)}.")
        self.require_range("penalty_weight adversary_weight select_weight", 0)
        self.require_range("drop_share", 0, 1)
        require(
            not (self.uses("reweight") and self.uses("balanced-sampling")),
            "reweight and balanced-sampling correct the same imbalance. Give one of them.",
        )
        for name, methods in READERS.items():
            default = getattr(Mitigation, name)
            typed = f"no_{name}" if default is True else name
            require(
                self.uses(*methods) or getattr(self, name) == default,
                f"{flag(typed)} has no effect without --mitigation {' or '.join(methods)}.",
            )

    @staticmethod
    def would_ignore(setting: str, methods: Collection[str]) -> bool:
        return set(READERS[setting]).isdisjoint(methods) if setting in READERS else False

    def uses(self, *methods: str) -> bool:
        return any(method in self.mitigation for method in methods)

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.mitigation_metric or ("statistical_parity" if self.uses("fairgnn") else "equalized_odds",)
