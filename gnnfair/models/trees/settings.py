"""What shapes a tree or an ensemble."""

from dataclasses import dataclass
from typing import Literal

from gnnfair.checked import Checked

Criterion = Literal["gini", "entropy"]
FairCriterion = Literal["fpr_diff", "tpr_diff", "ppv_diff", "tnr_diff", "pnr_diff"]
FairSign = Literal["plus", "minus"]


@dataclass(frozen=True, kw_only=True)
class TreeSettings(Checked):
    criterion: Criterion = "gini"
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    positive_weight: float = 1.0
    """What a positive row weighs, where a negative one weighs 1."""
    fair_param: float = 0.0
    fair_criterion: FairCriterion = "fpr_diff"
    fair_sign: FairSign = "plus"
    fair_leaves: bool | None = None
    """Let leaves decide against their majority where that narrows the gap. By default, unless minus."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("max_depth min_samples_leaf", 1)
        self.require_range("min_weight_fraction_leaf", 0, 0.5)
        self.require_range("min_samples_split max_leaf_nodes", 2)
        self.require_range("positive_weight", 1e-9, 1e9)
        self.require_range("fair_param", 0, 1)

    @property
    def relabels(self) -> bool:
        return self.fair_sign == "plus" if self.fair_leaves is None else self.fair_leaves


@dataclass(frozen=True, kw_only=True)
class BoostingSettings(Checked):
    n_estimators: int = 100
    learning_rate: float = 0.1
    num_leaves: int = 31
    max_depth: int | None = None
    min_child_samples: int = 20
    colsample_bytree: float = 1.0
    reg_lambda: float = 0.0
    positive_weight: float = 1.0
    """What a positive row weighs, where a negative one weighs 1."""
    fair_param: float = 0.0
    patience: int = 10
    """With validation rows, stop after this many rounds without a better loss; 0 never stops early."""
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("n_estimators max_depth", 1, 2**31 - 1)
        self.require_range("num_leaves", 2, 2**17)
        self.require_range("min_child_samples reg_lambda patience", 0, 2**31 - 1)
        self.require_range("learning_rate colsample_bytree", 0, 1, open_low=True)
        self.require_range("positive_weight", 1e-9, 1e9)
        self.require_range("fair_param", 0, 1)
        self.require_range("seed", 0)
