"""One round of fitting any model, named without importing torch."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Epoch:
    epoch: int
    seconds: float
    train_loss: float
    val_loss: float
    val_accuracy: float
    cost: float
    """The epoch with the lowest is kept."""
    collapsed: bool = False
    """Nearly all the validation users get one answer."""
    figures: dict[str, float] = field(default_factory=dict)
    """What the methods measure, such as `val_gap`."""

    def row(self) -> dict[str, float]:
        """Return the epoch's row of history.csv."""
        names = ("epoch", "seconds", "train_loss", "val_loss", "val_accuracy")
        return {name: getattr(self, name) for name in names} | self.figures
