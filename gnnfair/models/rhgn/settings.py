"""RHGN's options, under the names of the original."""

from dataclasses import dataclass
from typing import Literal

from gnnfair.errors import require
from gnnfair.models.settings import Settings


@dataclass(frozen=True, kw_only=True)
class RHGNSettings(Settings):
    """The defaults here are the original's schedule. `choose` replaces it unless the user tunes it."""

    prefers_items = True

    epochs: int = 50
    patience: int = 0
    select: Literal["val_loss", "val_accuracy"] = "val_accuracy"
    batch_size: int | None = 512
    one_cycle: bool = True
    optimizer: Literal["adam", "adamw"] = "adamw"
    weight_decay: float = 0.01
    clip: float = 1.0

    n_inp: int = 200
    """The width of each node's fixed random input."""
    n_hid: int = 32
    """The hidden width."""
    n_heads: int = 4
    """Attention heads; they must divide --n-hid."""
    n_layers: int = 2
    """Layers, and so hops."""
    dropout: float = 0.2
    """The share of each layer's update dropped in training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("n_inp n_hid n_heads", 1, 4096)
        self.require_range("n_layers", 1, 64)
        self.require_range("dropout", 0, 1, open_high=True)
        require(
            self.n_hid % self.n_heads == 0, f"--n-heads {self.n_heads} does not divide --n-hid {self.n_hid}."
        )
