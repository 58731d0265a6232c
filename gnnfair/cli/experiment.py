"""`gnnfair experiment`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gnnfair.cli.flags import Switch
from gnnfair.cli.output import complain, file_progress
from gnnfair.cli.train import RUNS, flattened
from gnnfair.tracking.options import Tracking
from gnnfair.workers.options import Placement

if TYPE_CHECKING:
    from gnnfair.api.experiments import OnRun
    from gnnfair.studies.plan import Plan

SOME_FAILED = 1


def experiment(
    config: Path,
    /,
    *,
    out: Path | None = None,
    data: tuple[str, ...] = (),
    seeds: int | None = None,
    device: str | None = None,
    download: Switch = False,
    dry_run: Switch = False,
    json: Switch = False,
    placement: Annotated[Placement | None, flattened("Workers", 1)] = None,
    tracking: Annotated[Tracking | None, flattened("Tracking", 2)] = None,
) -> None:
    """Run models × data × settings × mitigations × seeds, and compare them. Exits with 1 if a run fails.

    Parameters
    ----------
    config
        The study, as TOML, YAML or JSON.
    out
        The study's folder; by default runs/ and the config's name. Runs that it holds are not repeated.
    data
        Only these of the config's data, each as NAME or NAME=FOLDER.
    seeds
        Use this many seeds, from 0, in place of the config's.
    device
        cpu keeps the runs off the GPUs.
    download
        Fetch named data sets that are not in the cache.
    dry_run
        Check the config and list its rows, without training.
    json
        Print the tables as JSON.
    """
    from rich.console import Console

    from gnnfair.api import experiments
    from gnnfair.report import studies
    from gnnfair.runs.record import to_json

    chosen = {name: place or None for name, _, place in (entry.partition("=") for entry in data)}
    options = {"seeds": seeds, "device": device, "download": download or None}
    options |= _changed(placement) | _changed(tracking)
    if dry_run:
        rows = _rows(experiments.read_study_config(config, chosen, options)[0])
        lines = (f"{row['data']}: {row['name']}, {len(row['seeds'])} seeds\n" for row in rows)
        sys.stdout.write(to_json(rows) if json else "".join(lines))
        return
    with redirect_stdout(sys.stderr), _progress() as show:
        study = experiments.experiment(
            config, out=out or RUNS / config.stem, data=chosen, on_run=show, **options
        )
    if json:
        sys.stdout.write(to_json(study.to_dict()))
    else:
        console = Console()
        console.print(*studies.summary(study, console.width), sep="\n")
    complain(f"Saved the study in {study.directory}")
    if len(study.failures):
        sys.exit(SOME_FAILED)


def _changed(options: Placement | Tracking | None) -> dict[str, Any]:
    given = {field: getattr(options, field.name) for field in (fields(options) if options else ())}
    return {field.name: value for field, value in given.items() if value != field.default}


def _rows(plan: "Plan") -> list[dict[str, Any]]:
    return [{"data": one.variant.data, "name": one.variant.name, "seeds": plan.seeds} for one in plan.recipes]


@contextmanager
def _progress() -> "Iterator[OnRun]":
    with file_progress() as progress:
        line = progress.add_task("loading the data", total=None)

        def show(done: int, total: int, failure: str) -> None:
            words = f"{done:,} of {total:,} runs"
            progress.update(line, completed=done, total=total, description=words)
            if failure:
                complain(failure)
            if progress.disable:  # a log file gets a line a run
                complain(words)

        yield show
