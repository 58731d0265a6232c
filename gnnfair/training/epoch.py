"""What fitting any model gives, named without importing torch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray


@dataclass(frozen=True)
class Epoch:
    epoch: int
    seconds: float
    train_loss: float
    val_loss: float
    val_accuracy: float
    cost: float
    """The epoch with the lowest is kept."""
    val_gap: float | None = None
    collapsed: bool = False
    """Nearly all the validation users get one answer."""
    mitigation_strength: float | None = None
    """The share of their weights that a penalty and an adversary have not lost by fading."""


class Fitted(NamedTuple):
    model: Any
    scores: NDArray
    """[user, class]"""
    history: list[Epoch]
    facts: dict[str, Any]
    """For run.json: the best epoch and the device."""
