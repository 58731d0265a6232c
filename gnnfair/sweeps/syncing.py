"""Sending finished runs to a tracker."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gnnfair.config import take
from gnnfair.errors import require
from gnnfair.runs.studies import RUNS, STUDY, read_record
from gnnfair.tracking.courier import Delivery
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking

if TYPE_CHECKING:
    from gnnfair.runs.run import Run


def sync(
    *runs: "str | os.PathLike[str] | Run",
    mlflow_uri: str | os.PathLike[str] | None = None,
    mlflow_experiment: str = Tracking.mlflow_experiment,
    neptune_project: str | None = None,
    neptune_token: str | None = None,
    neptune_mode: Literal["online", "offline"] | None = None,
    log_tags: str | Sequence[str] = (),
    tracking_timeout: float = Tracking.tracking_timeout,
) -> list[Delivery]:
    """Send finished runs to MLflow or Neptune. A run that the tracker has is not sent again.

    Parameters
    ----------
    *runs
        Runs, repairs, their folders, or folders that hold them, such as a study's.
    mlflow_uri, mlflow_experiment
        A SQLite file or a server's address, and the experiment, which is made if it is missing.
    neptune_project, neptune_token, neptune_mode
        WORKSPACE/PROJECT and its token, by default NEPTUNE_API_TOKEN. "offline" needs neither.
    log_tags
        Tags for the runs.
    tracking_timeout
        The seconds that a server may take over one step.

    Returns
    -------
    list of Delivery
        One for each run and tracker. Its `status` is sent, present or failed: a server's fault is not raised.

    Examples
    --------
    >>> import tempfile, gnnfair
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     run = gnnfair.train("synthetic", model="dt", out=f"{folder}/run")
    ...     deliveries = gnnfair.sync(run, mlflow_uri=f"{folder}/mlflow.db")
    >>> [delivery.status for delivery in deliveries]
    ['sent']
    """
    tracking = Tracking(**take(Tracking, locals()))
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
