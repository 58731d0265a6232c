"""Workers on this machine, as processes of joblib's executor."""

import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from gnnfair.errors import require
from gnnfair.sweeps.workers.pool import Resources, Worker

_BYTES_A_WORKER = 2 << 30  # twice a run on the Alibaba shape
_MOST_ON_A_CARD = 8  # processes take turns on a card, so more would only wait
_DRIVER_TOOLS = ("nvidia-smi", "rocm-smi")  # without a driver there is no need to wait for torch's answer


class _Process:
    """An executor for each worker: one that dies breaks its executor, and would take the others' jobs."""

    def __init__(self, environment: dict[str, str], card: int | None) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self.device: object = card
        self._executor = ProcessPoolExecutor(1, env=environment)
        self.ready = self.submit(_settle_in, os.getpid())

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        try:
            return self._executor.submit(function, *arguments)
        except BrokenExecutor as error:  # it died while idle
            failed: Future = Future()
            failed.set_exception(error)
            return failed

    def stop(self) -> None:
        self._executor.shutdown(kill_workers=True)


@contextmanager
def workers(resources: Resources, device: str) -> Iterator[tuple[Callable[[int], Worker], int]]:
    """Yield what starts the worker of a number, and how many this machine has room for."""
    from joblib import cpu_count  # slow to import, and a search of trees needs no worker

    cards, visible = _card_of_each_worker(device), os.environ.get("CUDA_VISIBLE_DEVICES")

    def start(number: int) -> Worker:
        card, environment = cards[number % len(cards)] if cards else None, resources.environment()
        if card is not None and ":" not in device:  # a job that names its card must see it by that number
            environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[card].strip() if visible else str(card)
        return _Process(environment, card)

    cores = cpu_count() // resources.threads
    yield start, min(cores, len(cards) or cores, psutil.virtual_memory().available // _BYTES_A_WORKER)


def _card_of_each_worker(device: str) -> list[int]:
    """Deal the workers out to the GPUs in turn, for as long as each has free memory."""
    free = dict(enumerate(_free_gpu_memory(device)))
    if free and (number := device.partition(":")[2]):
        card = int(number)
        require(card in free, f"There is no GPU {card}. This machine has {len(free)}, numbered from 0.")
        free = {card: free[card]}
    emptiest_first = sorted(free, key=free.__getitem__, reverse=True)
    turns = range(1, _MOST_ON_A_CARD + 1)
    cards = [card for turn in turns for card in emptiest_first if turn * _BYTES_A_WORKER <= free[card]]
    return cards or emptiest_first[:1]


def _free_gpu_memory(device: str) -> list[int]:
    """Return each visible GPU's free bytes. Another process asks, since CUDA keeps memory once it starts."""
    if device == "cpu" or (device == "auto" and not any(map(shutil.which, _DRIVER_TOOLS))):
        return []
    probe = _Process({}, None)
    try:
        return probe.submit(_ask_torch).result()
    finally:
        probe.stop()


def _ask_torch() -> list[int]:
    import torch

    free = [0] * (torch.cuda.device_count() if torch.cuda.is_available() else 0)
    for card in range(len(free)):
        with suppress(RuntimeError):  # the card is too full to open, or is another process's alone
            free[card] = torch.cuda.mem_get_info(card)[0]
    return free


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
