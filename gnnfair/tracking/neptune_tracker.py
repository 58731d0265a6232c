"""Neptune: a self-hosted server, or offline files."""

import logging
import os
import re
import tempfile
from collections.abc import Callable
from functools import cached_property
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from gnnfair.tracking.options import Tracking
from gnnfair.tracking.protocol import Outcome
from gnnfair.tracking.snapshot import Snapshot

MAX_FIELDS = 8900  # Neptune allows a run 9,000, and adds some of its own
_WHOLE = "gnnfair/id"  # written last, so that only a run that arrived whole has it
_WHOLE_IN_LOG = re.compile(rb'"path": \["gnnfair", "id"\], "value": "(\w+)"')


class NeptuneTracker:
    def __init__(self, tracking: Tracking) -> None:
        self._tracking, self.is_remote = tracking, not tracking.is_neptune_offline
        os.environ["NEPTUNE_RETRIES_TIMEOUT"] = "1"  # read at import; the default is a minute
        if self.is_remote:
            # The client's queue. The run directory is the record, so it need not outlive us.
            os.environ["NEPTUNE_DATA_DIRECTORY"] = tempfile.mkdtemp()
        import neptune

        self._neptune = neptune
        # The client only logs what the server refuses.
        self._refusals = BufferingHandler(capacity=10**9)
        self._refusals.setLevel(logging.ERROR)
        logging.getLogger("neptune").addHandler(self._refusals)

    def put(self, run: Snapshot, tags: list[str], step: Callable[[], None]) -> Outcome:
        if not self.is_remote and run.id in self._offline_ids:
            return "present", run.id
        self._refusals.flush()
        step()
        copy = self._neptune.init_run(
            project=self._tracking.neptune_project,
            api_token=self._tracking.token() if self.is_remote else None,
            mode="async" if self.is_remote else "offline",
            custom_run_id=run.id,  # a server reopens the run that has it
            name=run.name,
            tags=tags or None,
            source_files=[],
            git_ref=False,
            capture_stdout=False,
            capture_stderr=False,
            capture_hardware_metrics=False,
            capture_traceback=False,
        )
        try:
            is_new = not copy.exists(_WHOLE)
            if is_new:
                self._fill(copy, run, step)
                copy[_WHOLE] = run.id
            self._confirm(copy, step)
        finally:
            copy.stop()
        if not self.is_remote:
            self._offline_ids.add(run.id)
        return "sent" if is_new else "present", run.id

    def _fill(self, copy: Any, run: Snapshot, step: Callable[[], None]) -> None:
        for key, value in run.values_within(MAX_FIELDS - len(run.curves) - len(run.files)).items():
            copy[key] = value
        self._confirm(copy, step)
        for key, curve in run.curves.items():
            if copy.exists(key):  # from a try that broke off; a series takes no epoch twice
                copy.pop(key)
            copy[key].extend(list(curve.values()), steps=list(curve))
        for file in run.files:
            self._confirm(copy, step)
            # Given a path, offline files would only point to it.
            content = self._neptune.types.File.from_content(file.read_bytes(), extension=file.suffix[1:])
            copy[f"files/{file.stem}"].upload(content)
        self._confirm(copy, step)

    def _confirm(self, copy: Any, step: Callable[[], None]) -> None:
        step()
        copy.wait()
        if self._refusals.buffer:
            raise RuntimeError(self._refusals.buffer[0].getMessage())

    @cached_property
    def _offline_ids(self) -> set[str]:
        logs = Path(os.environ.get("NEPTUNE_DATA_DIRECTORY", ".neptune")).glob("offline/*/data-*.log")
        return {found.decode() for log in logs for found in _WHOLE_IN_LOG.findall(log.read_bytes())}
