"""`gnnfair predict`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from gnnfair.cli.flags import Switch, flattened
from gnnfair.cli.output import print_error
from gnnfair.cli.results import print_json
from gnnfair.data_process.options import Source
from gnnfair.training.options import Hardware


def predict(
    run: Path,
    /,
    *,
    out: Path,
    model: str | None = None,
    mitigation: tuple[str, ...] = (),
    pick: int | None = None,
    max_gap: float | None = None,
    json: Switch = False,
    source: Annotated[Source | None, flattened("Data, if not the run's own", 1)] = None,
    hardware: Annotated[Hardware | None, flattened("Hardware", 2)] = None,
) -> None:
    """Reload a run, and write a prediction for every user.

    Parameters
    ----------
    run
        The run's directory, or a front's. --data may be a table, if the model reads no edges.
    out
        The CSV file to write. It must not exist.
    model
        For a run of your own model, its module:Class again.
    mitigation
        For a run of your own method that edits the graph, its module:Class again.
    pick
        Of a front, the model's number; by default the one that the search picked.
    max_gap
        Of a front, use the best model whose gap on the validation rows is at most this.
    json
        Print the file's name and number of rows as JSON.
    """
    from gnnfair.runs.csv_files import write_table
    from gnnfair.runs.store import claim_file
    from gnnfair.training import prediction

    out = out.expanduser()
    parts = [asdict(part) for part in (source, hardware) if part is not None]
    parts.append({"mitigation": mitigation, "pick": pick, "max_gap": max_gap})
    options = {name: value for part in parts for name, value in part.items() if value not in (None, ())}
    with claim_file(out) as place, redirect_stdout(sys.stderr):
        table = prediction.predict(run, model=model, **options)
        place.publish(lambda file: write_table(table, file))
    if json:
        print_json({"out": str(out), "rows": len(table)})
    print_error(f"Wrote {len(table):,} predictions to {out}")
