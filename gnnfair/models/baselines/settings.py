"""The baselines' options."""

from dataclasses import dataclass
from typing import Literal

from gnnfair.errors import require
from gnnfair.models.settings import RegressionSettings, Settings


@dataclass(frozen=True, kw_only=True)
class ConstantSettings(Settings):
    """The schedule ends at the training users' shares, whatever the validation users' are."""

    epochs: int = 150
    patience: int = 0
    select: Literal["val_loss", "val_accuracy", "last"] = "last"
    learning_rate: float = 0.2
    one_cycle: bool = True
    weight_decay: float = 0.0

    @property
    def reads_neighbours(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class LayerSettings(Settings):
    epochs: int = 500
    patience: int = 30

    n_hid: int = 32
    """The hidden width."""
    n_layers: int = 2
    """Hidden layers and, in a graph model, hops."""
    dropout: float = 0.2
    """The share of hidden values dropped in training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("n_hid", 1, 4096)
        self.require_range("n_layers", 1, 64)
        self.require_range("dropout", 0, 1, open_high=True)


@dataclass(frozen=True, kw_only=True)
class MLPSettings(LayerSettings):
    @property
    def reads_neighbours(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class RGCNSettings(LayerSettings):
    prefers_items = True


@dataclass(frozen=True, kw_only=True)
class LinearSettings(RegressionSettings):
    """The schedule matters only with a method that changes the loss or the steps."""

    epochs: int = 500
    patience: int = 30
    weight_decay: float = 0.0


@dataclass(frozen=True, kw_only=True)
class LINKXSettings(RegressionSettings, LayerSettings):
    patience: int = 10
    dropout: float = 0.4
    """The share of hidden values dropped in training."""
    row_decay: float = 1e-3
    """The strength of the penalty on the embedding of the row."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("row_decay", 0)


@dataclass(frozen=True, kw_only=True)
class GATSettings(LayerSettings):
    n_heads: int = 1
    """Attention heads; they must divide --n-hid."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("n_heads", 1)
        require(
            self.n_hid % self.n_heads == 0, f"--n-heads {self.n_heads} does not divide --n-hid {self.n_hid}."
        )
