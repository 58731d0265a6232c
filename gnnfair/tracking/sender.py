"""The process that a courier starts. It reads and answers lines of JSON: the options, then a run a line."""

import json
import os
import re
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from gnnfair.tracking.mlflow_tracker import MlflowTracker
from gnnfair.tracking.neptune_tracker import NeptuneTracker
from gnnfair.tracking.options import Tracking
from gnnfair.tracking.protocol import Tracker
from gnnfair.tracking.secrets import redacted
from gnnfair.tracking.snapshot import Snapshot

TRACKERS: dict[str, Callable[[Tracking], Tracker]] = {"neptune": NeptuneTracker, "mlflow": MlflowTracker}
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|-{4,}")
_MAX_REASON = 300


def main(name: str) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the clients print
    requests: SimpleQueue[dict[str, Any]] = SimpleQueue()
    Thread(target=_listen, args=[requests], daemon=True).start()
    tracking = Tracking(**requests.get())

    def reply(**message: object) -> None:
        print(json.dumps(message), file=replies, flush=True)

    try:
        tracker = TRACKERS[name](tracking)
    except Exception as error:
        reply(status="unusable", detail=_reason(error, tracking))
        return
    while request := requests.get():
        run = None
        try:
            run = Snapshot.of(Path(request["run"]))
            status, id_there = tracker.put(run, request["tags"], lambda: reply(remote=tracker.is_remote))
            reply(status=status, detail=id_there)
        except Exception as error:  # the clients share no base class
            reply(status="fault" if run else "damaged", detail=_reason(error, tracking))


def _listen(requests: "SimpleQueue[dict[str, Any]]") -> None:
    for line in sys.stdin:
        requests.put(json.loads(line))
    os._exit(0)  # the courier was killed, and a request may hang for ever


def _reason(error: BaseException, tracking: Tracking) -> str:
    """Prefer the system's few words, such as Connection refused, to the pages that the clients add."""
    root = error
    while deeper := root.__cause__ or root.__context__:
        root = deeper
    text = f"{root}." if isinstance(root, OSError) and root.errno else str(error) or repr(error)
    plain = _DECORATION.sub(" ", redacted(text, tracking.secrets()))
    return textwrap.shorten(plain, _MAX_REASON, placeholder=" ...")


if __name__ == "__main__":
    main(sys.argv[1])
