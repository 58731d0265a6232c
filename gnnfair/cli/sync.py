"""`gnnfair sync`."""

import json as json_format
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gnnfair.cli.flags import Switch
from gnnfair.tracking.options import Tracking

NOT_SENT = 1


def sync(
    *runs: Path, tracking: Annotated[Tracking | None, Parameter(name="*")] = None, json: Switch = False
) -> None:
    """Send finished runs to Neptune or MLflow. Exits with 1 if one was not sent.

    Parameters
    ----------
    runs
        Runs' directories, or folders with runs below them, such as a study's.
    json
        Print what became of each run as JSON.
    """
    from gnnfair.sweeps import syncing

    deliveries = syncing.sync(*runs, **asdict(tracking or Tracking()))
    counts = Counter((delivery.tracker, delivery.status) for delivery in deliveries)
    if json:
        print(json_format.dumps([asdict(delivery) for delivery in deliveries], indent=2, default=str))
    else:
        for name in dict.fromkeys(tracker for tracker, _ in counts):
            sent, present, failed = (counts[name, status] for status in ("sent", "present", "failed"))
            print(f"{name}: {sent} sent, {present} already there, {failed} not sent")
    if any(status == "failed" for _, status in counts):
        sys.exit(NOT_SENT)
