"""Repeating a step's work on a GPU as one CUDA graph, since its hundreds of launches outlast the work."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from gnnfair.models.ops import note_fallback

Work = Callable[[Tensor], list[Tensor]]

_PLAIN_CALLS = 2  # in which kernels are checked and compiled, and libraries set themselves up
_MOST_GRAPHS = 2  # for whole batches and for the last one; each holds the memory of a step


class Replay:
    """Calls work on a batch of users and, once a size of batch has come often enough, replays it instead.

    The work must be the same each time, and read no value on the host. A replay's results are written over
    by the next.
    """

    def __init__(self, device: torch.device) -> None:
        self._stream, self._calls = torch.cuda.Stream(device), Counter[int]()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, list[Tensor]]] = {}
        self._has_failed = False

    def __call__(self, work: Work, users: Tensor) -> list[Tensor]:
        size = len(users)
        self._calls[size] += 1
        if (
            self._calls[size] == _PLAIN_CALLS + 1
            and len(self._graphs) < _MOST_GRAPHS
            and not self._has_failed
        ):
            self._capture(work, users.clone())
        if size not in self._graphs:
            with self._on_own_stream():
                return work(users.clone())  # aligned in memory as the captured ones are
        graph, captured_users, results = self._graphs[size]
        captured_users.copy_(users)
        graph.replay()
        return results

    def _capture(self, work: Work, users: Tensor) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            with (
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
                _refusing_waits(),
            ):
                results = work(users)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self._has_failed = True
            note_fallback("the step as a whole", str(error).partition("\n")[0])
        else:
            self._graphs[len(users)] = graph, users, results

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """Libraries keep their work space by stream, so the plain calls use the one that is captured."""
        usual = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            yield
        usual.wait_stream(self._stream)


@contextmanager
def _refusing_waits() -> Iterator[None]:
    """Let torch refuse a wait before CUDA does. CUDA's refusal leaves the random generator unusable."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
