"""The options of a run that belong to no model."""

from dataclasses import dataclass
from typing import Literal

from gnnfair.checked import Checked
from gnnfair.errors import require


@dataclass(frozen=True, kw_only=True)
class TaskOptions(Checked):
    label: str | None = None
    """The column to predict; by default the data's usual one, or gender."""
    sens_attr: tuple[str, ...] = ()
    """One or more columns whose groups are compared; by default the data's usual one, or bin_age."""
    with_feature: tuple[str, ...] = ()
    """A user column that the model may read though it is left out by default, such as a sensitive one."""
    without_feature: tuple[str, ...] = ()
    """A feature that the model may not read."""
    bin: tuple[str, ...] = ()
    """Cut a sensitive column of numbers into groups: age=40, age=30,50, or age=q4 for quartiles."""
    categorical: tuple[str, ...] = ()
    """A sensitive column whose many numbers are codes, and no quantity."""
    positive_class: str | None = None
    """The positive one of two classes; by default the later in sorted order."""
    positive_is: Literal["good", "bad"] | None = None
    """Whether the positive class is good or bad to get. By default the data's own, if it says."""
    threshold: float = 0.5
    """A score of this or more is a positive prediction."""
    unlabelled: str | None = None
    """The value that, like an empty cell, marks no label, or none. By default -1 beside 0 and 1."""
    missing_groups: Literal["error", "drop"] = "error"
    """What to do about labelled users without a group: drop leaves them out of the gaps."""
    missing_values: tuple[str, ...] = ()
    """Values of a sensitive column that mean no group, such as Unknown. Those users are in no gap."""
    min_group_size: int = 1
    """Leave smaller groups out: of the gaps by their test users, and of a method by their training users."""
    split: str | None = None
    """A column that says train, val or test, or random. By default the data's masks, if it has any."""
    stratify: bool = True
    """Give each part of a random split its share of every pair of label and group."""
    folds: int | None = None
    """Train this many models, so that every labelled user is tested once. For small data."""
    train_ratio: float = 0.8
    """The training share of the labelled users. Validation and test halve the rest."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("min_group_size", 1)
        self.require_range("folds", 2, 100)
        self.require_range("threshold", 0, 1)
        self.require_range("train_ratio", 0, 1, open_low=True, open_high=True)


@dataclass(frozen=True, kw_only=True)
class Hardware(Checked):
    device: str | None = None
    """cpu, cuda or cuda:N; by default a GPU if there is one."""
    gpu: int | None = None
    """The same as --device cuda:N; -1 is the CPU."""
    fused: bool = True
    """Use the compiled kernels. Without them every operation is plain torch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("gpu", -1)
        require(self.device is None or self.gpu is None, "Give --device or --gpu, not both.")
        kind, _, number = (self.device or "auto").lower().partition(":")
        require(
            (kind in ("auto", "cpu", "cuda") and not number) or (kind == "cuda" and number.isdecimal()),
            f"--device must be cpu, cuda or cuda:N, not {self.device!r}.",
        )

    @property
    def requested(self) -> str:
        if self.gpu is not None:
            return "cpu" if self.gpu < 0 else f"cuda:{self.gpu}"
        return (self.device or "auto").lower()
