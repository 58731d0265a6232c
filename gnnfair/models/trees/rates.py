"""The two usual objectives, from the confusion counts of one model or of many."""

from numpy.typing import NDArray


def recalls(table: NDArray) -> NDArray:
    """`table` is [..., label, prediction]."""
    return table.diagonal(0, -2, -1) / table.sum(-1)


def gmean(table: NDArray) -> NDArray:
    return recalls(table).prod(-1) ** (1 / table.shape[-1])


def rate_gap(confusion: NDArray, label: int) -> NDArray:
    """Return the range of the groups' shares of positives among one label, of two.

    `confusion` is [..., group, label, prediction].
    """
    cells = confusion[..., label, :]
    rates = cells[..., 1] / (cells[..., 0] + cells[..., 1])
    return rates.max(-1) - rates.min(-1)
