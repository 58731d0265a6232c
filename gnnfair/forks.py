"""polars' threads do not survive a fork, and a child that needs them would wait for ever."""

import os

from gnnfair.errors import require

_polars_process: int | None = None


def require_polars() -> None:
    """Call this before work that reads or writes a table."""
    global _polars_process
    _polars_process = _polars_process or os.getpid()
    require(
        _polars_process == os.getpid(),
        "This process was forked from one that had already read or written a table, so it would hang. "
        'Start the workers with multiprocessing.get_context("spawn"), or use gnnfair.experiment.',
    )
