"""`gnnfair experiment`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gnnfair.cli.flags import Switch, flattened
from gnnfair.cli.output import file_progress, print_error
from gnnfair.cli.results import print_json
from gnnfair.config import RUNS
from gnnfair.tracking.options import Tracking

if TYPE_CHECKING:
    from gnnfair.sweeps.experiment import OnRun
    from gnnfair.sweeps.plan import Plan

SOME_FAILED = 1


def experiment(
    config: Path,
    /,
    *,
    out: Path | None = None,
    data: tuple[str, ...] = (),
    seeds: int | None = None,
    jobs: int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    download: Switch = False,
    dry_run: Switch = False,
    json: Switch = False,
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
    jobs
        How many workers run at once; by default as many as the cores and the memory allow.
    threads
        Threads for each worker; by default 1.
    cluster
        Run on the Ray cluster at HOST:PORT, or at auto on one of its nodes.
    device
        cpu, or cuda:N for one card. By default the runs spread over all GPUs.
    download
        Fetch named data sets that are not in the cache.
    dry_run
        Check the config and list its rows with their options, without training.
    json
        Print the tables as JSON.
    """
    from rich.console import Console

    from gnnfair.report import studies
    from gnnfair.sweeps.experiment import experiment, read_study_config

    chosen = {name: place or None for name, _, place in (entry.partition("=") for entry in data)}
    options: dict[str, Any] = {"seeds": seeds, "device": device, "download": download or None}
    options |= {"jobs": jobs, "threads": threads, "cluster": cluster} | _changed(tracking)
    if dry_run:
        rows = _rows(read_study_config(config, chosen, options)[0])
        lines = (
            f"{row['data']}: {row['name']}, {len(row['seeds'])} seeds\n  {row['options']}\n" for row in rows
        )
        return print_json(rows) if json else print(*lines, sep="", end="")
    with redirect_stdout(sys.stderr), _progress() as show:
        study = experiment(config, out=out or RUNS / config.stem, data=chosen, on_run=show, **options)
    if json:
        print_json(study.to_dict())
    else:
        console = Console()
        console.print(*studies.summary(study, console.width), sep="\n")
    print_error(f"Saved the study in {study.directory}")
    if len(study.failures):
        sys.exit(SOME_FAILED)


def _changed(options: Tracking | None) -> dict[str, Any]:
    given = {field: getattr(options, field.name) for field in (fields(options) if options else ())}
    return {field.name: value for field, value in given.items() if value != field.default}


def _rows(plan: "Plan") -> list[dict[str, Any]]:
    return [
        {"data": one.variant.data, "name": one.variant.name, "seeds": plan.seeds}
        | {
            "options": {"model": one.model}
            | one.options
            | ({} if one.repair is None else {"postprocess": one.repair})
        }
        for one in plan.recipes
    ]


@contextmanager
def _progress() -> "Iterator[OnRun]":
    with file_progress() as progress:
        line = progress.add_task("loading the data", total=None)

        def show(done: int, total: int, failure: str) -> None:
            words = f"{done:,} of {total:,} runs"
            progress.update(line, completed=done, total=total, description=words)
            if failure:
                print_error(failure)
            if progress.disable:  # a log file gets a line a run
                print_error(words)

        yield show
