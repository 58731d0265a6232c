"""Sending finished runs to the chosen trackers, in the background."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gnnfair.errors import listing, warn
from gnnfair.tracking.options import Tracking

if TYPE_CHECKING:
    from gnnfair.tracking.courier import Courier, Delivery


_MAX_RUNS_NAMED = 5


class Mirror:
    def __init__(self, couriers: "list[Courier]") -> None:
        self._couriers = couriers

    def send(self, run_directory: str | os.PathLike[str], tags: Iterable[str] = ()) -> None:
        """Queue a finished run, and return at once. The directory must last until the mirror is left."""
        tags = [tags] if isinstance(tags, str) else list(map(str, tags))
        for courier in self._couriers:
            courier.send(Path(run_directory), tags)

    @property
    def deliveries(self) -> "list[Delivery]":
        """What became of each run at each tracker. Complete once the mirror is left."""
        return [delivery for courier in self._couriers for delivery in courier.deliveries]


@contextmanager
def mirroring(tracking: Tracking) -> Iterator[Mirror]:
    """Start the trackers, and on leaving wait for what is queued and say what was not sent.

    No fault of a tracker is raised, be it a dead server, a bad token or a missing extra.
    """
    if not tracking.trackers:
        yield Mirror([])
        return
    from gnnfair.tracking.courier import Courier

    couriers = [Courier(name, tracking) for name in tracking.trackers]
    with ExitStack() as stack:
        for courier in couriers:
            stack.callback(_tell_unsent, tracking, courier)
            stack.enter_context(courier)
        yield Mirror(couriers)


def _tell_unsent(tracking: Tracking, courier: "Courier") -> None:
    unsent = [delivery for delivery in courier.deliveries if delivery.status == "failed"]
    if not unsent:
        return
    runs = [str(delivery.run) for delivery in unsent]
    reasons = list(dict.fromkeys(delivery.detail for delivery in unsent))[:_MAX_RUNS_NAMED]
    names = listing(runs, _MAX_RUNS_NAMED)
    if len(runs) > _MAX_RUNS_NAMED:
        runs = [os.path.commonpath([delivery.run.absolute() for delivery in unsent])]
    warn(
        f"Not sent to {courier.tracker} ({len(unsent)} of {len(courier.deliveries)}): {names} "
        f"{' '.join(reasons)} To try again: gnnfair sync {shlex.join(runs)} "
        f"{tracking.flags(courier.tracker)}"
    )
