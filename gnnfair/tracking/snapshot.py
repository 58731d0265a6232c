"""What a tracker is told of a run, as flat keys that every tracker takes."""

import csv
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gnnfair.errors import InputError
from gnnfair.fairness.columns import name_of
from gnnfair.runs.loading import load_run
from gnnfair.runs.predictions import Predictions

Value = str | float  # or an int, or a bool

MAX_ENTRIES = 64  # groups or classes
_MAX_KEY_PART = 40  # MLflow allows a key 250 characters
_PLAIN = re.compile(r"\w(?:[\w. -]*\w)?")
_HASHED = re.compile(r".*-[0-9a-f]{8}")
_DETAIL = re.compile(r"^groups/|^test/confusion/|/by_(group|class)/")
_IDENTIFYING = ("config.json", "run.json", "metrics.json", "history.csv", "rule.json")
_ATTACHED = ("report.html", "metrics.json")  # nothing that has a row for each user
# In metrics.json: fields that hold a name even if it is a number, and those whose keys are users' names.
_NAMES = {
    "label",
    "positive_class",
    "group",
    "against",
    "of_class",
    "class",
    "highest",
    "lowest",
    "worse_off",
    "reference",
    "measure",
}
_BY_NAME = {"by_group", "by_class", "dropped_rows"}
_ONLY_IN_FILE = {"counts", "curve", "empty", "small"}


@dataclass(frozen=True)
class Snapshot:
    id: str
    """Of the run's content, so that a moved or copied run is still known."""
    name: str
    settings: dict[str, Value]
    results: dict[str, Value]
    curves: dict[str, dict[int, float]]
    """By epoch."""
    files: list[Path]

    @classmethod
    def of(cls, folder: Path) -> "Snapshot":
        run = load_run(folder)
        metrics = run.metrics
        metrics["groups"] = {
            attribute: {_group_name(row["group"]): row for row in rows}
            for attribute, rows in metrics["groups"].items()
        }
        digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in _present(folder, _IDENTIFYING)))
        return cls(
            id=digest.hexdigest()[:32],
            name=folder.resolve().name,
            settings=dict(_settings({"config": run.config, "run": run.metadata.to_dict()}, "")),
            results=dict(_results(metrics, "")) | _confusion(run.test),
            curves=_curves(folder / "history.csv") if (folder / "history.csv").is_file() else {},
            files=_present(folder, _ATTACHED),
        )

    def values_within(self, limit: int) -> dict[str, Value]:
        """Return at most this many settings and results. Those of single groups and classes go first."""
        values = self.settings | self.results
        if len(values) <= limit:
            return values
        kept = sorted(values, key=lambda key: (bool(_DETAIL.search(key)), key.count("/")))[: limit - 1]
        return {key: values[key] for key in kept} | {"omitted": "Some values are only in files/metrics."}


def key_part(name: str) -> str:
    """Spell a name as one step of a key. No two names share a spelling, and a name always gets the same."""
    if _PLAIN.fullmatch(name) and len(name) <= _MAX_KEY_PART and not _HASHED.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return re.sub(r"\W", "_", name[:_MAX_KEY_PART]) + f"-{digest}"


def _present(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()]


def _group_name(group: Any) -> str:
    return name_of(tuple(group) if isinstance(group, list) else group)


def _plain(value: Any) -> Value:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if value is None:
        return "none"
    return str(value) if isinstance(value, int) and abs(value) >= 2**31 else value  # Neptune has 32 bits


def _settings(content: dict[str, Any], prefix: str) -> Iterator[tuple[str, Value]]:
    for name, value in content.items():
        if isinstance(value, dict) and len(value) <= MAX_ENTRIES:
            yield from _settings(value, f"{prefix}{key_part(name)}/")
        else:
            yield (
                prefix + key_part(name),
                f"{len(value)} entries" if isinstance(value, dict) else _plain(value),
            )


def _results(content: dict[str, Any], prefix: str, *, by_name: bool = False) -> Iterator[tuple[str, Value]]:
    reason = None if by_name else content.get("reason")
    for name, value in content.items():
        key = prefix + key_part(name)
        if isinstance(value, dict):
            is_field = any(isinstance(other, float | str) for other in content.values())
            if is_field and name in _ONLY_IN_FILE:
                continue
            if len(value) > MAX_ENTRIES:
                yield key, f"{len(value)} entries: see metrics.json"
            else:
                yield from _results(value, f"{key}/", by_name=is_field and name in _BY_NAME)
        elif not by_name and name in _NAMES:
            yield key, "none" if value is None else _group_name(value)
        elif value is None and (by_name or reason):
            yield key, f"undefined: {reason}" if reason else "undefined"
        elif name == "interval" and isinstance(value, list):
            yield from _results(dict(zip(("low", "high"), value, strict=True)), f"{key}/", by_name=True)
        elif by_name or name not in _ONLY_IN_FILE:
            yield key, _plain(value)


def _confusion(test: Predictions) -> dict[str, Value]:
    if len(test.classes) > MAX_ENTRIES:
        return {"test/confusion": f"{len(test.classes)} classes: see predictions.csv"}
    counts = Counter(zip(test.y_true, test.y_pred, strict=True))
    return {
        f"test/confusion/{key_part(f'label_{label}')}/{key_part(f'predicted_{given}')}": counts[label, given]
        for label in test.classes
        for given in test.classes
    }


def _curves(path: Path) -> dict[str, dict[int, float]]:
    curves: dict[str, dict[int, float]] = {}
    try:
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
            epoch = int(row.pop("epoch"))
            for name, cell in row.items():
                if cell and math.isfinite(float(cell)):
                    curves.setdefault(f"history/{key_part(name)}", {})[epoch] = float(cell)
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error!r}.") from error
    return curves
