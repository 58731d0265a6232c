"""One job, as a worker runs it."""

import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gnnfair.errors import InputError, collecting_warnings

Work = Callable[[Any, Any], Any]
"""Takes the data that many jobs share, and one job's own item."""

_held: list[Any] = [None]  # the data of this worker's last job


@dataclass(frozen=True)
class Failure:
    message: str
    trace: str = ""
    """Empty where the message says it all: for bad input, or a worker that died."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, InputError | OSError):
            return cls(str(error))
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


def attempt(work: Work, data: Any, item: Any) -> Any:
    try:
        return work(data, item)
    except (Exception, SystemExit) as error:
        return Failure.of(error)


def serve(packed_job: bytes, packed_data: bytes | None) -> tuple[Any, list[str]]:
    """Return the job's result and its notes. `packed_data` is None if this worker already has it."""

    def unpack_and_run(*_: None) -> Any:
        if packed_data is not None:
            _held.clear()
            _held.append(pickle.loads(packed_data))
        work, item = pickle.loads(packed_job)
        return work(_held[0], item)

    with collecting_warnings() as notes:
        return attempt(unpack_and_run, None, None), notes
