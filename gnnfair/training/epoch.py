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


class Fitted(NamedTuple):
    model: Any
    scores: NDArray
    """[user, class]"""
    history: list[Epoch]
    facts: dict[str, Any]
    """For run.json: the best epoch and the device."""
