"""Workers on this machine, as processes of joblib's executor."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from gnnfair.sweeps.workers.options import Placement
from gnnfair.sweeps.workers.pool import Worker

_BYTES_A_WORKER = 2 << 30  # twice a run on the Alibaba shape


class _Process:
    """An executor for each worker: one that dies breaks its executor, and would take the others' jobs."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._executor = ProcessPoolExecutor(1, env=environment)
        self.ready = self.submit(_settle_in, os.getpid())

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        try:
            return self._executor.submit(function, *arguments)
        except BrokenProcessPool as error:  # it died while idle
            failed: Future = Future()
            failed.set_exception(error)
            return failed

    def stop(self) -> None:
        self._executor.shutdown(kill_workers=True)


@contextmanager
def workers(placement: Placement, *, use_gpus: bool) -> Iterator[tuple[Callable[[int], Worker], int]]:
    """Yield what starts the worker of a number, and how many this machine has room for."""
    gpus = _gpus() if use_gpus else []

    def start(number: int) -> Worker:
        own_gpu = {"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {}
        return _Process(placement.environment() | own_gpu)

    cores = cpu_count() // placement.threads
    yield start, min(len(gpus) or cores, psutil.virtual_memory().available // _BYTES_A_WORKER)


def _gpus() -> list[str]:
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


def _settle_in(parent: int) -> None:
    # Otherwise the executor replaces, unannounced, a worker that has grown by the data it keeps.
    from joblib.externals.loky import process_executor

    process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent stops its workers
    os.dup2(2, 1)  # standard output is for the parent's result
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()


def _die_with(parent: int) -> None:
    """After a kill -9, an orphan would go on holding its run's lock."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            threading.Event().wait(0.25)
    os._exit(1)
