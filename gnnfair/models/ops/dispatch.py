"""When an operation takes its fused form, and how tensors reach a kernel."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numba
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.simd import CACHE_LINE, DROPOUT_LEVELS, LANES

# Sums may be reordered, but NaN and infinity keep their meaning, so that divergence shows.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
kernel = numba.njit(parallel=True, cache=True, **_OPTIONS)
serial = numba.njit(cache=True, **_OPTIONS)
inlined = numba.njit(forceinline=True, **_OPTIONS)

_enabled = ContextVar("use_kernels", default=True)
_pool = threading.local()  # numba keeps its limit for each calling thread
_MAX_PARTIAL_SUMS = 16


@contextmanager
def use_kernels(enabled: bool) -> Iterator[None]:
    """Within this block, allow the fused forms or hold every operation to its plain one."""
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


def is_fused(*floats: Tensor) -> bool:
    """Kernels check no bounds. So an operation also checks its shapes and indices, and leaves any that
    are wrong to its plain form, where torch names the fault.
    """
    if not (_enabled.get() and all(x.is_cpu and x.dtype == torch.float32 for x in floats)):
        return False
    # numba shares OpenMP with torch, and starting its pool would undo a thread limit set there.
    threads = torch.get_num_threads()
    if getattr(_pool, "threads", None) != threads:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(threads)
        _pool.threads = threads
    return True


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


def arrays(*tensors: Tensor) -> list[NDArray]:
    """Return views for a kernel. Call it where gradients are off, as they are in an autograd function."""
    return [tensor.contiguous().numpy() for tensor in tensors]


def blank(*shape: int) -> NDArray:
    """Return floats for a kernel to fill. They start on a cache line and, unlike torch's, get huge pages."""
    size = math.prod(shape)
    spare = np.empty(size + CACHE_LINE, np.float32)
    start = -spare.ctypes.data // spare.itemsize % CACHE_LINE
    return spare[start : start + size].reshape(shape)


def draw_mask(rate: float) -> tuple[int, int, float]:
    """Return a seed from torch's generator, the level for `simd.drop`, and the scale of what is kept."""
    seed = int(torch.randint(1 << 62, ())) if rate else 0
    return seed, int(rate * DROPOUT_LEVELS), 1 / (1 - rate)
