"""A stored rule's decisions on new rows."""

import os
from pathlib import Path

import pandas as pd

from gnnfair.analysis.decisions import decide_rows, has_group, id_columns, require_free_names
from gnnfair.analysis.scored import (
    ID,
    ORIGINAL,
    ColumnName,
    ColumnNames,
    TableSource,
    column_name,
    column_names,
    open_scored,
    read_scored,
)
from gnnfair.errors import listing, require, warn
from gnnfair.fairness import RandomizedPostProcessor
from gnnfair.fairness.columns import MISSING
from gnnfair.fairness.inputs import require_choice
from gnnfair.fairness.postprocessing.processor import COLLAPSED
from gnnfair.fairness.postprocessing.rule import Rule
from gnnfair.fairness.postprocessing.storage import from_json
from gnnfair.runs.directory import replace_file
from gnnfair.runs.fronts import FRONT
from gnnfair.runs.repairs import RULE, Repair

RuleSource = str | os.PathLike[str] | Repair | RandomizedPostProcessor
_MAX_RULE_BYTES = 50_000_000
_CSV_ENDINGS = ("", ".csv", ".txt")


def apply(
    rule: RuleSource,
    table: TableSource,
    *,
    out: str | os.PathLike[str] | None = None,
    score: ColumnNames = (),
    sens_attr: ColumnNames = (),
    id: ColumnName | None = None,
    seed: int | None = None,
    missing_groups: str = "error",
) -> pd.DataFrame:
    """Return a decision for each row of a file or data frame, in its order, and write them to `out`.

    `rule` is a rule.json, its directory, what `postprocess` returned, or a fitted post-processor. The
    columns and the seed are by default those that it was fitted with.
    """
    require_choice("--missing-groups", missing_groups, ("error", "drop"))
    file = None if out is None else Path(out).expanduser()
    require(not (file and file.exists()), f"{file} already exists. Choose another --out.")
    require(
        not file or file.suffix.lower() in _CSV_ENDINGS,
        f"The decisions are written as plain CSV, so give --out a name that ends in .csv, not {file}.",
    )
    fitted = _open_rule(rule)
    usual = ["score"] if len(fitted.classes) == 2 else [f"score_{name}" for name in fitted.classes]
    given, sensitive = column_names(score), _sensitive_columns(fitted, sens_attr)
    scores = given or list(fitted.score_columns) or usual
    id_column, label = column_name(id) or fitted.id_column or ID, fitted.label_column
    opened = open_scored(table, [*scores, *sensitive, id_column, *column_names(label)])
    if not given and {ORIGINAL, *usual} <= set(opened.names):
        scores = usual  # a predictions.csv, where the scores' first name may mean something else
    values = zip(*fitted.groups, strict=True) if len(sensitive) > 1 else [fitted.groups]
    rows, ids = read_scored(
        opened,
        {"--score": scores, "--sens-attr": sensitive, "--id": column_names(id)},
        optional=column_names(label),
        id_column=id_column,
        known=dict(zip(sensitive, values, strict=True)),
    )
    require(len(rows), "There are no rows.")

    groups = fitted.group_codes(
        rows[sensitive].set_axis(fitted.attributes, axis=1),
        missing_groups == "error" or has_group(rows[sensitive]),
    )
    _, columns = decide_rows(
        fitted, fitted.scores(rows[scores]), groups, ids, fitted.seed if seed is None else seed
    )
    if label in rows and label not in sensitive:
        columns = {"label": rows[label]} | columns
    columns = id_columns(ids, id_column, columns) | columns
    require_free_names(sensitive, columns)
    result = pd.DataFrame(columns | dict(rows[sensitive].items()), copy=False)

    if fitted.collapsed:
        warn(COLLAPSED)
    if (groups == MISSING).any():
        warn(f"Rows without a group get no decision: {(groups == MISSING).sum():,}.")
    if ids is None and not fitted.settings.deterministic:
        warn(f"There is no column {id_column!r} (--id), so a person may get another draw in another batch.")
    if ids is not None and not fitted.settings.deterministic and not ids.is_unique:
        warn(f"Rows that repeat an id, and so share its draw: {ids.duplicated().sum():,}.")
    if file:
        from gnnfair.runs.table_files import write_table

        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, lambda draft: write_table(result, draft))
    return result.set_axis(table.index) if isinstance(table, pd.DataFrame) else result


def _open_rule(source: RuleSource) -> Rule:
    if isinstance(source, Repair | RandomizedPostProcessor):
        return (source.rule if isinstance(source, Repair) else source).rule
    path = Path(source).expanduser()
    require(
        not (path / FRONT).is_file(),
        f"{path} is a front, which holds models and no rule. Use `gnnfair predict {path} --data FILE`.",
    )
    path = path / RULE if path.is_dir() else path
    require(path.is_file(), f"There is no rule {path}. `gnnfair postprocess` writes one.")
    require(path.stat().st_size <= _MAX_RULE_BYTES, f"{path} is too large to be a rule, which comes first.")
    return from_json(path.read_bytes(), path)


def _sensitive_columns(rule: Rule, given: ColumnNames) -> list[str]:
    """Return the table's name for each of the rule's attributes."""
    names = column_names(given)
    if not names:
        return rule.attributes
    require(
        len(names) == len(rule.attributes),
        f"Give one --sens-attr for each of the rule's, in this order: {listing(rule.attributes)}.",
    )
    return rule.paired(names)
