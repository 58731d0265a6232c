"""What a finished run holds, and its files."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gnnfair.display import Reported
from gnnfair.errors import InputError, require

if TYPE_CHECKING:
    from gnnfair.fairness import Audit
    from gnnfair.models.protocol import Model
    from gnnfair.models.trees.profiler import Profiler

FORMAT = 1
WEIGHTS, USERS = "weights.safetensors", "users.csv"
STRENGTH, _WEAK = "mitigation_strength", 0.5
DEGREE, NODE_DEGREE = "degree", "node_degree"  # the second where the users have a column of the first name
# What a spreadsheet would evaluate. Numbers and single words, such as -25 and @name, are harmless.
# Apostrophes before it are part of the match, so that adding one can always be undone.
_FORMULA = re.compile(r"'*\s*(=|[+\-@](?![\w.]*\Z))")
# Before 3.1, pandas' default parser may change a number's last digit.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0")) else {}


@dataclass(frozen=True, eq=False)
class Run(Reported):
    config: dict[str, Any]
    facts: dict[str, Any]
    """The classes, the data's hash, the best epoch, the device and the versions."""
    metrics: dict[str, Any]
    audits: "dict[str, Audit]"
    """By sensitive attribute, on the test users."""
    predictions: pd.DataFrame
    users: pd.DataFrame
    """Each user's degree and other columns, in the rows of `predictions`."""
    history: pd.DataFrame
    model: "Model | Profiler"
    directory: Path | None = None


def faded(facts: dict[str, Any]) -> str | None:
    """Return what to say of a mitigated run that has learnt little."""
    if facts.get(STRENGTH, 1) >= _WEAK:
        return None
    return (
        "The model is near guessing on the validation users, so its gaps say little about the mitigation. "
        "If it is as weak in training, the mitigation faded; --no-fade keeps it whole, at the risk of one "
        "answer for everyone."
    )


def to_json(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False, default=str) + "\n"


def write_run(run: Run, folder: Path) -> None:
    from gnnfair.runs.table_files import write_table
    from gnnfair.runs.users import write_users

    for name, content in (("config", run.config), ("run", run.facts), ("metrics", run.metrics)):
        (folder / f"{name}.json").write_text(to_json(content), encoding="utf-8")
    write_table(run.predictions, folder / "predictions.csv")
    write_users(run.users, folder)
    run.history.to_csv(folder / "history.csv", index=False)
    if hasattr(run.model, "state_dict"):  # asking for its type would import torch
        from safetensors.torch import save

        (folder / WEIGHTS).write_bytes(save(unshared(run.model.state_dict())))
    else:
        from gnnfair.runs.trees import write_trees

        write_trees(run.model, folder)


def unshared(tensors: dict[str, Any]) -> dict[str, Any]:
    """safetensors refuses views and tied weights, which a plug-in may have."""
    return {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}


def read_written(path: Path, as_text: Collection[str] = (), **options: Any) -> pd.DataFrame:
    """Undo `write_table`. The reader of users' files would merge spellings, and not keep 007 as text."""
    options["dtype"] = {escaped_cell(name): str for name in as_text}
    try:
        table = pd.read_csv(
            path, keep_default_na=False, na_values=[""], low_memory=False, **_EXACT, **options
        )
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype("category").map(unescaped_cell, na_action="ignore")
    return table.rename(columns=unescaped_cell)


def escaped_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescaped_cell(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and _FORMULA.match(cell) else cell


def read_run(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a stored run's config and facts."""
    require((folder / "run.json").is_file(), f"{folder} is not a finished run: it has no run.json.")
    try:
        config, facts = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "run"))
        version, _, _ = facts["format"], facts["classes"], config["model"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"config.json or run.json in {folder} is damaged: {error}.") from error
    require(
        version == FORMAT, f"{folder} has format {version}, and this gnnfair reads {FORMAT}. Upgrade gnnfair."
    )
    return config, facts
