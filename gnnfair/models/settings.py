"""The training settings that every model has. A model adds its own, and changes defaults, in a subclass."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from gnnfair.checked import Checked


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    prefers_items: ClassVar[bool] = False
    """Of a folder that holds both links and clicks, read the clicks."""

    seed: int = 42
    """Sets the split, the starting weights and every later draw."""
    epochs: int = 200
    """The most epochs to train. Also --n-epoch."""
    patience: int = 20
    """Stop after this many epochs without a better one; 0 never stops early."""
    select: Literal["val_loss", "val_accuracy", "last"] = "val_loss"
    """What makes an epoch the best, whose weights are kept."""
    batch_size: int | None = None
    """Users in a step; by default all training users."""
    learning_rate: float = 0.01
    """The learning rate, or its peak in one cycle. Also --max-lr."""
    one_cycle: bool = False
    """Raise and then lower the learning rate over the epochs."""
    optimizer: Literal["adam", "adamw"] = "adam"
    """adam adds the weight decay to the gradient; adamw applies it to the weights."""
    weight_decay: float = 1e-5
    """The strength of the weight decay."""
    clip: float = 0.0
    """The largest gradient norm; 0 does not clip."""
    weight_balanced: bool = False
    """Weigh each class by the inverse of its share of the training users."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("seed", 0, 2**63 - 1)
        self.require_range("epochs batch_size", 1)
        self.require_range("patience weight_decay clip", 0)
        self.require_range("learning_rate", 0, open_low=True)

    @property
    def reads_neighbours(self) -> bool:
        return True

    def require_fits(self, methods: tuple[str, ...], *, has_threshold: bool) -> None:
        """Refuse the options of a run that this model cannot honour."""

    @classmethod
    def for_own_data(cls, given: Mapping[str, object]) -> dict[str, object]:
        """Return the defaults that differ on data that is not the study's."""
        return {}

    @classmethod
    def choose(cls, given: dict[str, object], n_train: int) -> Self:
        """Complete the settings that the user gave. Override this for defaults that depend on the data."""
        return cls(**given)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class RegressionSettings(Settings):
    """Of a model that may contain the regression on a user's own row."""

    inverse_strength: float | None = None
    """The regression's C, as in scikit-learn: lower is a stronger penalty. By default validation picks it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("inverse_strength", 0, open_low=True)


@dataclass(frozen=True, kw_only=True)
class PublishedSettings(RegressionSettings):
    """Of a model of the study, which on other data also reads each user's own row."""

    own_row: bool = False
    """Mix in a regression on the user's friends or items. On, but for the study's and the synthetic data."""

    @classmethod
    def for_own_data(cls, given: Mapping[str, object]) -> dict[str, object]:
        return {"own_row": True}


def geometric(low: float, high: float, count: int) -> list[float]:
    """Return values for a search, in equal ratios and to three digits."""
    return [float(f"{low * (high / low) ** (step / (count - 1)):.3g}") for step in range(count)]
