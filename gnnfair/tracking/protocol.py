"""What each tracker provides."""

from collections.abc import Callable
from typing import Literal, Protocol

from gnnfair.tracking.snapshot import Snapshot

Outcome = tuple[Literal["sent", "present"], str]
"""Whether the tracker had the run already, and its id there."""


class Tracker(Protocol):
    """Made from a `Tracking`. That imports the client, and opens no file or connection."""

    is_remote: bool

    def put(self, run: Snapshot, tags: list[str], step: Callable[[], None]) -> Outcome:
        """Store the run unless it is there, calling `step` before each request that may take a while."""
