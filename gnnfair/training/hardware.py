"""Choosing the device, and setting the process up for fast, repeatable work on it."""

import ctypes
import gc
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import torch
from numpy.random import SeedSequence

from gnnfair.errors import listing, require, warn
from gnnfair.graph.memory import explaining_memory
from gnnfair.models.ops import use_kernels
from gnnfair.training.options import Hardware

_TO_USE_LESS = (
    "Make the model narrower (--n-hid or --field-dim). RHGN also needs less with a lower --batch-size, "
    "--max-neighbours or --n-inp, and CatGCN's steps with --clustering-method random."
)
# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
# Its default, and the thresholds that it settles on by itself once it has seen large blocks.
_USUAL_ALLOCATION = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}
# torch's generators and settings belong to the process, so the runs of several threads take turns.
_turn, _running = threading.RLock(), 0


class Runtime:
    """A run's device, and its turn with torch's generators and settings."""

    def __init__(self, device: torch.device, fallbacks: dict[str, str]) -> None:
        self.device = device
        self.fallbacks = fallbacks
        """What ran in its plain form on the GPU, with the reason."""
        self._held = ExitStack()

    def take_turn(self) -> None:
        gpus = [self.device.index] if self.device.type == "cuda" else []
        self._held.enter_context(_turn)
        for context in (torch.random.fork_rng(gpus), _deterministic(self.device), _collecting_often()):
            self._held.enter_context(context)
        self._held.enter_context(_usual_modes())
        if gpus:
            self._held.enter_context(torch.cuda.device(self.device))

    def end_turn(self) -> None:
        self._held.close()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Give the caller's code its own generators and settings back, and let other threads' runs go on."""
        states = [generator.get_state() for generator in _generators(self.device)]
        self.end_turn()
        yield
        self.take_turn()
        for generator, state in zip(_generators(self.device), states, strict=True):
            generator.set_state(state)


@contextmanager
def running_on(hardware: Hardware) -> Iterator[Runtime]:
    """The caller's random generators and torch settings are put back afterwards."""
    device = pick_device(hardware.requested)
    with explaining_memory(_TO_USE_LESS), _reusing_memory(), use_kernels(hardware.fused) as fallbacks:
        runtime = Runtime(device, fallbacks)
        try:
            runtime.take_turn()
            yield runtime
        finally:
            runtime.end_turn()
    for reason in dict.fromkeys(fallbacks.values()):
        names = listing(name for name in fallbacks if fallbacks[name] == reason)
        warn(f"On the GPU, these took their plain, slower form: {names}. The cause: {reason}")


def _after_fork() -> None:
    """OpenMP's threads do not survive a fork, and torch would wait for them for ever."""
    global _turn
    _turn = threading.RLock()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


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
    for generator in _generators(device):
        generator.manual_seed(state)


def _generators(device: torch.device) -> list[torch.Generator]:
    on_gpu = [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
    return [torch.default_generator, *on_gpu]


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
def _usual_modes() -> Iterator[None]:
    """Set aside the caller's `no_grad`, under which nothing would be learnt, and default type and device.

    The backward pass stays in this thread. torch's own thread for a GPU would not see `use_kernels`.
    """
    dtype, is_elsewhere = torch.get_default_dtype(), torch.get_default_device().type != "cpu"
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autograd.set_multithreading_enabled(False),
        torch.device("cpu") if is_elsewhere else nullcontext(),  # it slows every operation
    ):
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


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
    the arithmetic on them: a third of a CatGCN epoch.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    global _running
    libc = ctypes.CDLL(None)
    with _turn:
        _running += 1
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        with _turn:
            _running -= 1
            if not _running:
                for setting, value in _USUAL_ALLOCATION.items():
                    libc.mallopt(setting, value)
                libc.malloc_trim(0)
