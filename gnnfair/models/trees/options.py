"""The options of `gnnfair train` for the tree models, which read users' features and no graph."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, Self, TypeVar

from gnnfair.checked import Checked
from gnnfair.errors import listing, require
from gnnfair.models.trees.settings import BoostingSettings, Criterion, FairCriterion, FairSign, TreeSettings

Core = TypeVar("Core", TreeSettings, BoostingSettings)


@dataclass(frozen=True, kw_only=True)
class TreeOptions(Checked):
    prefers_items: ClassVar[bool] = False
    reads_neighbours: ClassVar[bool] = False

    seed: int = 42
    """Sets the split, and every later draw."""
    max_codes: int = 500
    """Of the codes in users' fields, how many of the most common become yes-or-no features."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("seed", 0, 2**63 - 1)
        self.require_range("max_codes", 0)

    @classmethod
    def for_own_data(cls, given: Mapping[str, object]) -> dict[str, object]:
        return {}

    @classmethod
    def choose(cls, given: dict[str, Any], n_train: int) -> Self:
        return cls(**given)

    def require_fits(self, methods: tuple[str, ...], *, has_threshold: bool) -> None:
        require(
            not methods,
            f"--mitigation {listing(methods)} is for neural models, not trees. "
            "Use --fair-param of fdt, flgbm or fgp, or post-process the run.",
        )
        require(
            not (self.is_fair and has_threshold),
            "--fair-param closes the gap at a score of 0.5, so it takes no other --threshold.",
        )

    @property
    def is_fair(self) -> bool:
        return bool(getattr(self, "fair_param", 0))

    def core(self, kind: type[Core], **others: Any) -> Core:
        """Return those options that `kind` has, as one."""
        names = {field.name for field in fields(kind)}
        return kind(**{name: value for name, value in asdict(self).items() if name in names} | others)


@dataclass(frozen=True, kw_only=True)
class DTOptions(TreeOptions):
    epochs: int = 12
    """The most sizes to try, of 2, 4, 8, ... leaves. The one of least validation loss is kept."""
    max_leaf_nodes: int | None = None
    """Grow one tree, of at most this many leaves."""
    max_depth: int | None = None
    """The most splits above a leaf."""
    min_samples_split: int = 2
    """The fewest training users in a node that is split."""
    min_samples_leaf: int = 5
    """The fewest training users in a leaf."""
    criterion: Criterion = "gini"
    """The impurity that splits lower."""
    weight_balanced: bool = False
    """Weigh each class by the inverse of its share of the training users."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("epochs", 1)
        self.core(TreeSettings)


@dataclass(frozen=True, kw_only=True)
class FDTOptions(DTOptions):
    fair_param: float = 0.3
    """From 0 to 1, how much the gap counts."""
    fair_criterion: FairCriterion = "fpr_diff"
    """The gap to close."""
    fair_sign: FairSign = "plus"
    """minus subtracts the gap from the impurity, as the thesis does."""
    fair_leaves: bool | None = None
    """Let leaves decide against their majority where that narrows the gap. By default, unless minus."""


@dataclass(frozen=True, kw_only=True)
class FLGBMOptions(TreeOptions):
    fair_param: float = 0.3
    """From 0 to 1, how much the gap in false positive rates counts."""
    epochs: int = 500
    """The most rounds of boosting."""
    patience: int = 20
    """Stop after this many rounds without a lower validation loss; 0 keeps every round."""
    learning_rate: float = 0.1
    """The share of each tree's step that is taken."""
    num_leaves: int = 31
    """The most leaves of a tree."""
    max_depth: int | None = None
    """The most splits above a leaf."""
    min_child_samples: int = 20
    """The fewest training users in a leaf."""
    colsample_bytree: float = 1.0
    """The share of the features that each tree may read."""
    reg_lambda: float = 0.0
    """The L2 penalty on the leaves' values."""
    weight_balanced: bool = False
    """Weigh each class by the inverse of its share of the training users."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("epochs", 1, 2**31 - 1)
        self.core(BoostingSettings)


@dataclass(frozen=True, kw_only=True)
class FGPOptions(TreeOptions):
    fair_param: float = 0.3
    """From 0 to 1, how much the gap in false positive rates counts in choosing a pruning."""
    epochs: int = 300
    """The generations of the search."""
    population: int = 150
    """The prunings in a generation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("fair_param", 0, 1)
        self.require_range("epochs", 1)
        self.require_range("population", 2, 10_000)
