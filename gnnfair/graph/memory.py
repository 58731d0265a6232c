"""Refusing work that cannot fit, and explaining an allocation that failed.

Linux grants memory that it does not have, and kills the process that then uses it. So work whose size is
known is checked beforehand.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from gnnfair.errors import InputError

# Where a container shows its limit, in versions 2 and 1 of Linux's control groups.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# torch raises these as RuntimeError or a subclass.
_ON_GPU = re.compile(r"CUDA (error: )?out of memory|_STATUS_ALLOC_FAILED")
_ON_HOST = re.compile(r"DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc")


class OutOfMemoryError(InputError):
    """The work does not fit in the memory of the machine or of its GPU."""


def memory_limit() -> int:
    """Return the bytes of the machine or, if they allow less, of its container or of `ulimit -v`."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(np.loadtxt(path, np.int64)))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, what: str, advice: str) -> None:
    if needed > (limit := memory_limit()):
        raise OutOfMemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB or more, and memory is {limit / 1e9:,.1f} GB. {advice}"
        )


@contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if _ON_GPU.search(str(error)):
            raise OutOfMemoryError(
                f"The GPU ran out of memory. {advice} Or use another GPU with --gpu N, or the CPU with "
                "--device cpu."
            ) from error
        if isinstance(error, MemoryError) or _ON_HOST.search(str(error)):
            raise OutOfMemoryError(f"The machine ran out of memory. {advice}") from error
        raise
