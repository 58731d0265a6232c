"""Sending finished runs to a tracker."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnfair.config import names_of, require_known
from gnnfair.errors import require
from gnnfair.tracking.courier import Delivery
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking

if TYPE_CHECKING:
    from gnnfair.runs.record import Run
    from gnnfair.runs.repairs import Repair


def sync(*runs: "str | os.PathLike[str] | Run | Repair", **options: Any) -> list[Delivery]:
    """Send runs, and the runs below folders, to Neptune or MLflow.

    The `options` are the flags of `gnnfair sync`, with underscores. A server's fault is not raised:
    each run's `status` is sent, present or failed.
    """
    require_known("sync", options, names_of(Tracking))
    tracking = Tracking(**options)
    require(tracking.trackers, "Choose a tracker: --mlflow-uri, --neptune-project or --neptune-mode offline.")
    require(runs, "Name a run's directory, or a folder of runs.")
    folders = {folder.resolve(): folder for run in runs for folder in _runs_in(run)}
    for tracker in tracking.trackers:
        tracking.require_usable(tracker)
    with mirroring(tracking) as mirror:
        for folder in folders.values():
            mirror.send(folder)
    return mirror.deliveries


def _runs_in(run: Any) -> list[Path]:
    place = getattr(run, "directory", run)
    require(place is not None, "This run was never written. Make it with out=.")
    require(isinstance(place, str | os.PathLike), f"sync takes runs and paths, not a {type(place).__name__}.")
    folder = Path(place).expanduser()
    require(folder.is_dir(), f"There is no folder {folder}.")
    if (folder / "run.json").is_file():
        return [folder]
    found = [
        file.parent
        for file in sorted(folder.glob("**/*/run.json"))
        if not any(part.endswith(".partial") for part in file.relative_to(folder).parts)
    ]
    require(found, f"{folder} holds no finished run: there is no run.json in it or below it.")
    return found
