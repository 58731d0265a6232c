"""RHGN's options, under the names of the original."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from gnnfair.errors import require
from gnnfair.models.settings import PublishedSettings

_STEPS_AN_EPOCH, _SMALLEST_BATCH, _LARGEST_BATCH = 16, 256, 4096
# On a large graph every step reaches much of it, so more steps would make an epoch quadratic.
_MOST_STEPS_AN_EPOCH = 33
_FEWEST_EPOCHS, _FEWEST_STEPS = 7, 100


@dataclass(frozen=True, kw_only=True)
class RHGNSettings(PublishedSettings):
    """The defaults here are the original's schedule. `choose` replaces it unless the user tunes it."""

    prefers_items = True

    epochs: int = 50
    """Also --n-epoch. 7 (more on tiny graphs), unless --batch-size or --max-lr asks for the original's:"""
    patience: int = 0
    select: Literal["val_loss", "val_accuracy", "last"] = "val_accuracy"
    batch_size: int | None = 512
    """Users in a step. A 16th to a 33rd of them (256 or more), unless --max-lr asks for the original's:"""
    learning_rate: float = 0.01
    """The peak rate; also --max-lr. 0.02, unless --batch-size asks for the original's:"""
    one_cycle: bool = True
    optimizer: Literal["adam", "adamw"] = "adamw"
    weight_decay: float = 0.01
    """0.1, unless --batch-size or --max-lr asks for the original's:"""
    clip: float = 1.0

    n_inp: int = 200
    """The width of each node's fixed random input."""
    n_hid: int = 32
    """The hidden width."""
    n_heads: int = 4
    """Attention heads; they must divide --n-hid."""
    n_layers: int = 2
    """Layers, and so hops."""
    max_neighbours: int | None = None
    """The most neighbours that a node hears in each relation, drawn once from the seed; by default all."""
    dropout: float = 0.2
    """The share of each layer's update dropped in training."""
    unit_start: bool = False
    """Start items' inputs at unit variance. On, unless --batch-size or --max-lr asks for the original's:"""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("n_inp n_hid n_heads", 1, 4096)
        self.require_range("n_layers", 1, 64)
        self.require_range("max_neighbours", 1)
        self.require_range("dropout", 0, 1, open_high=True)
        require(
            self.n_hid % self.n_heads == 0, f"--n-heads {self.n_heads} does not divide --n-hid {self.n_hid}."
        )

    @classmethod
    def choose(cls, given: dict[str, object], n_train: int) -> Self:
        """Take few, large steps: large batches share most of their neighbourhoods.

        A learning rate is tuned to a batch size, so giving either, as the published commands do, keeps
        the original's schedule.
        """
        if given.keys() & {"batch_size", "learning_rate"}:
            return super().choose(given, n_train)
        batch_size = min(max(_SMALLEST_BATCH, math.ceil(n_train / _STEPS_AN_EPOCH)), _LARGEST_BATCH)
        batch_size = max(batch_size, math.ceil(n_train / _MOST_STEPS_AN_EPOCH))
        short = {
            "batch_size": batch_size,
            "epochs": max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / math.ceil(n_train / batch_size))),
            "learning_rate": 0.02,
            "weight_decay": 0.1,
            "unit_start": True,
        }
        return super().choose(short | given, n_train)
