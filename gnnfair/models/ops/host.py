"""Rows on the host and on the device. Reading a GPU's tensor waits for all its work, which no step should."""

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_copies = WeakIdKeyDictionary()


def keep_on_host(batches: list[Tensor], joined: Tensor) -> None:
    """Let `on_host` answer for these batches from `joined`, which is all of them on the host."""
    for batch, copy in zip(batches, joined.split([len(batch) for batch in batches]), strict=True):
        _copies[batch] = copy


def on_host(rows: Tensor) -> Tensor:
    return _copies[rows] if rows in _copies else rows.cpu()


def beside(other: Tensor, rows: Tensor) -> Tensor:
    """Send rows from the host to the device of `other`, without waiting for that device."""
    return rows.to(other.device, non_blocking=True)
