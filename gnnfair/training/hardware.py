"""Choosing the device, and setting the process up for fast, repeatable work on it."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from numpy.random import SeedSequence

from gnnfair.errors import require, warn
from gnnfair.graph.memory import explaining_memory
from gnnfair.models.ops import use_kernels
from gnnfair.training.options import Hardware

_TO_USE_LESS = (
    "Make the model narrower (--n-hid or --field-dim). RHGN also needs less with a lower --batch-size, "
    "--max-neighbours or --n-inp, and CatGCN's steps with --clustering-method random."
)
# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4


@contextmanager
def running_on(hardware: Hardware) -> Iterator[torch.device]:
    """Yield the device. The caller's random generators and torch settings are put back afterwards."""
    device = pick_device(hardware.requested)
    gpus = [device.index] if device.type == "cuda" else []
    with (
        explaining_memory(_TO_USE_LESS),
        torch.random.fork_rng(gpus),
        _deterministic(device),
        _reusing_memory(),
        _collecting_often(),
        use_kernels(hardware.fused),
    ):
        yield device


def pick_device(requested: str) -> torch.device:
    if requested == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        if requested != "auto":
            warn("There is no GPU that torch can use here, so this runs on the CPU.")
        return torch.device("cpu")
    index, count = int(requested.partition(":")[2] or torch.cuda.current_device()), torch.cuda.device_count()
    require(index < count, f"There is no GPU {index}. This machine has {count}, numbered from 0.")
    return torch.device("cuda", index)


def reseed(device: torch.device, seed: int, epoch: int) -> None:
    """Start each epoch's draws afresh, so that a resumed run draws what an unbroken one does."""
    state = int(SeedSequence([seed, epoch]).generate_state(1)[0])
    torch.default_generator.manual_seed(state)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(state)


@contextmanager
def _deterministic(device: torch.device) -> Iterator[None]:
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    mode, fills = torch.get_deterministic_debug_mode(), torch.utils.deterministic.fill_uninitialized_memory  # type: ignore[attr-defined]
    torch.set_deterministic_debug_mode(mode or "warn")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        torch.utils.deterministic.fill_uninitialized_memory = fills  # type: ignore[attr-defined]


@contextmanager
def _collecting_often() -> Iterator[None]:
    """The command line collects cycles seldom, but one in a model's step may hold large tensors."""
    thresholds = gc.get_threshold()
    gc.set_threshold(min(thresholds[0], 2000))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Keep freed tensors' memory for the next step.

    glibc hands each large block back to the system, and faulting its pages in again costs more than
    the arithmetic on them.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        # glibc's default, and the thresholds that it settles on by itself once it has seen large blocks.
        for setting, value in ((_MMAP_MAX, 65536), (_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 64 << 20)):
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
