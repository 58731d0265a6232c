"""One tracker's client, in a process of its own.

The clients retry for minutes, wait at exit, patch other libraries and print what they were given.
A process can be killed and its output dropped, and it starts up while the model trains.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer
from typing import Any, Literal, Self

from gnnfair.errors import InputError, warn
from gnnfair.tracking.options import Tracking

_SECONDS_FOR_LOCAL_WORK = 120.0  # imports and local files, on a busy machine
_MAX_FAULTS_IN_A_ROW = 2

Status = Literal["sent", "present", "failed"]


@dataclass(frozen=True)
class Delivery:
    run: Path
    tracker: str
    status: Status
    """present: the tracker had the run already."""
    detail: str
    """The run's id in the tracker, or why it was not sent."""


class Courier:
    def __init__(self, tracker: str, tracking: Tracking) -> None:
        self.tracker, self._tracking = tracker, tracking
        self._queue = ThreadPoolExecutor(1)
        self._queued: list[Future[Delivery]] = []
        self._process: subprocess.Popen[str] | None = None
        self._resources = ExitStack()
        self._given_up = ""
        self._faults = 0

    def __enter__(self) -> Self:
        try:
            self._tracking.require_usable(self.tracker)
            self._process = self._start()
            self._write(asdict(self._tracking))  # not as an argument, which other users can list
        except (InputError, OSError) as error:
            self._given_up = str(error)
            warn(f"Going on without {self.tracker}. {error}")
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is not KeyboardInterrupt:
                self._queue.shutdown()
        finally:
            self._give_up("Sending was interrupted.")
            self._queue.shutdown()
            with suppress(BrokenPipeError):
                self._resources.close()

    def send(self, run: Path, tags: list[str]) -> None:
        request = {"run": str(run.absolute()), "tags": list(dict.fromkeys([*self._tracking.tags, *tags]))}
        self._queued.append(self._queue.submit(self._deliver, run, request))

    @property
    def deliveries(self) -> list[Delivery]:
        return [future.result() for future in self._queued if future.done()]

    def _start(self) -> "subprocess.Popen[str]":
        scratch = self._resources.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        # -P keeps a user's mlflow.py from being imported. The path serves a clone that is not installed.
        paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])])
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gnnfair.tracking.sender", self.tracker],
            env=os.environ | {"TMPDIR": scratch, "PYTHONPATH": os.pathsep.join(paths)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        return self._resources.enter_context(process)

    def _deliver(self, run: Path, request: dict[str, Any]) -> Delivery:
        reply = None if self._given_up else self._ask(request)
        if reply is None:
            return Delivery(run, self.tracker, "failed", self._given_up)
        status, detail = reply["status"], reply["detail"]
        self._faults = self._faults + 1 if status == "fault" else 0
        if status == "unusable" or self._faults == _MAX_FAULTS_IN_A_ROW:
            self._give_up(detail)
        return Delivery(run, self.tracker, status if status in ("sent", "present") else "failed", detail)

    def _ask(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """Before each step the sender says whether it waits for a server, and its last line has a status."""
        assert self._process
        assert self._process.stdout
        with suppress(OSError):  # it has ended, which the read below finds
            self._write(request)
        reply: dict[str, Any] = {"remote": False}
        while "status" not in reply:
            seconds = self._tracking.tracking_timeout if reply["remote"] else _SECONDS_FOR_LOCAL_WORK
            watchdog = Timer(seconds, self._give_up, [f"There was no answer in {seconds:g} seconds."])
            watchdog.start()
            line = self._process.stdout.readline()
            watchdog.cancel()
            if not line.endswith("\n"):
                self._give_up("The tracker's client ended unexpectedly.")
                return None
            reply = json.loads(line)
        return reply

    def _write(self, message: dict[str, Any]) -> None:
        assert self._process
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def _give_up(self, reason: str) -> None:
        self._given_up = self._given_up or reason
        if self._process:
            self._process.kill()
