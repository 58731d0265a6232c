"""The test figures of a study's runs, read from their directories."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.analysis.study_statistics import compare, summarise
from gnnfair.errors import InputError
from gnnfair.fairness.metrics import RATIO
from gnnfair.runs.metadata import REPAIR, Metadata, read_metadata
from gnnfair.runs.run import is_collapsed
from gnnfair.runs.studies import METRICS, NAMES, PENDING, PERFORMANCE, RUNS, Entry, Record, Study, read_record

GAPS = [name for name in METRICS if name not in PERFORMANCE]
_FACTS = [
    *("collapsed", "postprocessed", "caution", "notes", "label", "positive_class", "positive_is"),
    *("test_users", "test_size", "graph", "device", "gnnfair", "versions"),
]


def open_study(folder: Path) -> Study:
    return summarise_study(read_record(folder), folder, {})


def summarise_study(record: Record, folder: Path, own_metrics: dict[str, Any]) -> Study:
    runs = run_figures(record, folder)
    return Study(record, summarise(record, runs), compare(record, runs), runs, folder)


def run_figures(record: Record, folder: Path) -> pd.DataFrame:
    """Return a row for each run and sensitive attribute, or one with the error of a run that failed."""
    rows = [
        {"variant": entry.variant, **record.variants[entry.variant].names, "seed": entry.seed}
        | {"run": entry.run and f"{RUNS}/{entry.run}"}
        | figures
        for entry in record.entries
        for figures in _figures(entry, folder)
    ]
    columns = [
        "variant",
        *NAMES,
        "seed",
        "attribute",
        *METRICS,
        *(name + part for name in GAPS for part in ("_worse_off", "_clear")),
    ]
    # As objects, so that a group 1 does not become 1.0 beside a run that names none.
    table = pd.DataFrame(rows, columns=[*columns, *_FACTS, "run", "error"], dtype=object)
    return table.astype(dict.fromkeys(METRICS, float) | {"variant": int, "seed": int})


def _figures(entry: Entry, folder: Path) -> list[dict[str, Any]]:
    if entry.error or entry.run is None:
        return [{"error": entry.error}]
    run = folder / RUNS / entry.run
    if not run.exists():
        return [{"error": PENDING}]
    try:
        return list(_of_attributes(read_metadata(run)[1], json.loads((run / "metrics.json").read_bytes())))
    except (InputError, OSError, ValueError, KeyError, TypeError) as error:
        return [{"error": f"{run} is damaged, so delete it to have it run again: {error}"}]


def _of_attributes(metadata: Metadata, metrics: dict[str, Any]) -> Iterator[dict[str, Any]]:
    test = metrics["test"] | {"val_accuracy": metrics["val"]["accuracy"]}
    repair, clues = metrics.get(REPAIR, {}), metadata.data.determined_by_a_feature
    notes = [
        *(f"The model can read {name} off {clue}." for name, clue in clues.items()),
        metadata.fading_note,
    ]
    shared = {name: test[name] for name in PERFORMANCE} | {
        "collapsed": is_collapsed(metrics),
        "postprocessed": bool(repair),
        "caution": repair.get("caution"),
        "notes": " ".join(filter(None, notes)) or None,
        "gnnfair": metadata.versions["gnnfair"],
        "label": metrics["label"],
        "positive_class": metrics["positive_class"],
        "test_users": metadata.data.test_users,
        "test_size": test["size"],
        "graph": metadata.data.name,
        "device": metadata.device,
        "versions": ", ".join(f"{name} {number}" for name, number in metadata.versions.items()),
    }
    for attribute, gaps in metrics["fairness"].items():
        row = shared | {"attribute": attribute}
        for name, gap in gaps.items():
            row[name] = math.nan if gap["gap"] is None else gap["gap"]
            row[f"{name}_worse_off"] = gap.get("worse_off")
            parity, limits = int(name == RATIO), gap["interval"]
            row[f"{name}_clear"] = bool(limits) and not limits[0] <= parity <= limits[1]
            row["positive_is"] = gap.get("positive_is")
        yield row
