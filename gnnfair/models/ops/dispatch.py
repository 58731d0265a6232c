"""When an operation takes its fused form, and how tensors reach a kernel."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.models.ops.simd import CACHE_LINE, LANES

# None holds every operation to its plain form.
_fallbacks: ContextVar[dict[str, str] | None] = ContextVar("fallbacks")
_MAX_PARTIAL_SUMS = 16
FEW_CLASSES = 8
APART = 4 * FEW_CLASSES
"""Rows for each thread's sums by class. Side by side, the threads would contend for cache lines."""


@contextmanager
def use_kernels(enabled: bool) -> Iterator[dict[str, str]]:
    """Within this block, allow the fused forms or hold every operation to its plain one.

    What it yields is filled with the operations whose GPU forms could not be used, and the reasons.
    """
    fallbacks: dict[str, str] = {}
    token = _fallbacks.set(fallbacks if enabled else None)
    try:
        yield fallbacks
    finally:
        _fallbacks.reset(token)


def are_kernels_enabled() -> bool:
    return _fallbacks.get({}) is not None


def note_fallback(operation: str, reason: str) -> None:
    if (fallbacks := _fallbacks.get(None)) is not None:
        fallbacks[operation] = reason


def is_fused(*floats: Tensor, rows: Tensor | None = None) -> bool:
    """Kernels check no bounds. So an operation also checks its shapes and indices, and leaves any that
    are wrong to its plain form, where torch names the fault.
    """
    return _suits_a_kernel(floats) and not any(map(is_on_gpu, floats if rows is None else (rows, *floats)))


def is_fused_on_gpu(*floats: Tensor) -> bool:
    return all(map(is_on_gpu, floats)) and _suits_a_kernel(floats)


def _suits_a_kernel(floats: tuple[Tensor, ...]) -> bool:
    return are_kernels_enabled() and all(x.dtype == torch.float32 for x in floats)


def is_on_gpu(x: Tensor) -> bool:
    return not x.is_cpu


def length_for(needed: Tensor, most: int) -> int:
    """Return the length of a list: what it needs or, where reading that would wait, the most that it can."""
    return most if is_on_gpu(needed) else int(needed)


def are_rows(indices: Tensor, ndim: int, count: int) -> bool:
    if indices.ndim != ndim or indices.dtype not in (torch.int32, torch.int64):
        return False
    if not indices.numel():
        return True
    # Read without its sign, a negative index is a huge one.
    return bool(indices.numpy().view(f"u{indices.itemsize}").max() < count)


def is_affine(x: Tensor, weight: Tensor, bias: Tensor) -> bool:
    return x.ndim == 2 and bias.ndim == 1 and weight.shape == (len(bias), x.shape[1])


def n_parts() -> int:
    """Return into how many parts a kernel splits work that threads cannot share."""
    return min(torch.get_num_threads(), _MAX_PARTIAL_SUMS)


def pad_rows(x: Tensor) -> Tensor:
    """Fill the last axis with zeros up to whole vectors, which is all that kernels read."""
    missing = -x.shape[-1] % LANES
    return F.pad(x, (0, missing)) if missing else x


def trim_rows(x: Tensor, width: int) -> Tensor:
    return x if x.shape[-1] == width else x[..., :width]


def blank(*shape: int) -> Tensor:
    """Return floats for a kernel to fill. They start on a cache line and, unlike torch's, get huge pages."""
    size = math.prod(shape)
    spare = np.empty(size + CACHE_LINE, np.float32)
    start = -spare.ctypes.data // spare.itemsize % CACHE_LINE
    return torch.from_numpy(spare[start : start + size].reshape(shape))


def draw_mask(rate: float) -> tuple[int, int, float]:
    """Return a seed from torch's generator, the level for `simd.drop`, and the scale of what is kept."""
    seed = int(torch.randint(1 << 62, ())) if rate else 0
    return seed, int(rate * 2**32) - 2**31, 1 / (1 - rate)
