"""Sending finished runs to a tracker."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnfair.config import names_of, require_known
from gnnfair.errors import require
from gnnfair.runs.studies import RUNS, STUDY, read_record
from gnnfair.tracking.courier import Delivery
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking

if TYPE_CHECKING:
    from gnnfair.runs.repairs import Repair
    from gnnfair.runs.run import Run


def sync(*runs: "str | os.PathLike[str] | Run | Repair", **options: Any) -> list[Delivery]:
    """Send runs, and the runs below folders, to Neptune or MLflow.

    The `options` are the flags of `gnnfair sync`, with underscores. A server's fault is not raised:
    each run's `status` is sent, present or failed.
    """
    require_known("sync", options, names_of(Tracking))
    tracking = Tracking(**options)
    require(tracking.trackers, "Choose a tracker: --mlflow-uri, --neptune-project or --neptune-mode offline.")
    require(runs, "Name a run's directory, or a folder of runs.")
    found = {folder.resolve(): (folder, tags) for run in runs for folder, tags in _runs_in(run).items()}
    for tracker in tracking.trackers:
        tracking.require_usable(tracker)
    with mirroring(tracking) as mirror:
        for folder, tags in found.values():
            mirror.send(folder, tags)
    return mirror.deliveries


def _runs_in(run: Any) -> dict[Path, list[str]]:
    """Return each run's directory with its tags."""
    place = getattr(run, "directory", run)
    require(place is not None, "This run was never written. Make it with out=.")
    require(isinstance(place, str | os.PathLike), f"sync takes runs and paths, not a {type(place).__name__}.")
    folder = Path(place).expanduser()
    require(folder.is_dir(), f"There is no folder {folder}.")
    if (folder / "run.json").is_file():
        return {folder: []}
    if (folder / STUDY).is_file():
        tagged = {folder / RUNS / name: tags for name, tags in read_record(folder).tags().items()}
        return {run: tags for run, tags in tagged.items() if run.is_dir()}
    found = [
        file.parent
        for file in sorted(folder.glob("**/*/run.json"))
        if not any(part.endswith(".partial") for part in file.relative_to(folder).parts)
    ]
    require(found, f"{folder} holds no finished run: there is no run.json in it or below it.")
    return {run: [] for run in found}
