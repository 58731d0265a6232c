"""A stored rule's decisions on new rows."""

import os
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from gnnfair.analysis.options import ApplyOptions, with_keywords
from gnnfair.errors import listing, require, warn
from gnnfair.fairness import RandomizedPostProcessor
from gnnfair.fairness.columns import MISSING
from gnnfair.fairness.inputs import policy_for, require_choice
from gnnfair.fairness.postprocessing.processor import COLLAPSED
from gnnfair.fairness.postprocessing.rule import Rule
from gnnfair.fairness.postprocessing.storage import from_json
from gnnfair.runs.columns import (
    ColumnNames,
    TableSource,
    column_name,
    column_names,
    open_scored,
    read_scored,
    without_marks,
)
from gnnfair.runs.csv_files import write_table
from gnnfair.runs.fronts import FRONT
from gnnfair.runs.predictions import ID, ORIGINAL, class_columns, leading_ids, require_free_names
from gnnfair.runs.repairs import RULE, Repair
from gnnfair.runs.store import claim_file

RuleSource = str | os.PathLike[str] | Repair | RandomizedPostProcessor
_MAX_RULE_BYTES = 50_000_000
_CSV_ENDINGS = ("", ".csv", ".txt")


@with_keywords(ApplyOptions)
def apply(rule: RuleSource, table: TableSource, options: ApplyOptions) -> pd.DataFrame:
    """Decide new rows with a rule from postprocess.

    Parameters
    ----------
    rule
        A rule.json or its directory. In Python also a repair, or a fitted post-processor.
    table
        A file or data frame with the same model's scores, and the groups.

    Returns
    -------
    DataFrame
        Each row's id, decision, probability, score and groups, in the table's order.

    Examples
    --------
    >>> import pandas as pd, gnnfair
    >>> rule = gnnfair.fairness.RandomizedPostProcessor(tolerance=1, deterministic=True)
    >>> rule = rule.fit([0.9, 0.7, 0.4, 0.2], [1, 0, 1, 0], sensitive=pd.Series(list("aabb"), name="g"))
    >>> gnnfair.apply(rule, pd.DataFrame({"score": [0.5, 0.5], "g": ["a", "b"]}))["prediction"].tolist()
    [0, 1]
    """
    out = options.out
    require_choice("--missing-groups", options.missing_groups, ("error", "drop"))
    require(
        out is None or Path(out).suffix.lower() in _CSV_ENDINGS,
        f"The decisions are written as plain CSV, so give --out a name that ends in .csv, not {out}.",
    )
    with nullcontext() if out is None else claim_file(Path(out)) as place:
        result = _decided(_open_rule(rule), table, options)
        if place:
            place.publish(lambda file: write_table(result, file))
    return result.set_axis(table.index) if isinstance(table, pd.DataFrame) else result


def _decided(fitted: Rule, table: TableSource, options: ApplyOptions) -> pd.DataFrame:
    usual = class_columns("score", fitted.classes)
    given, sensitive = column_names(options.score), _sensitive_columns(fitted, options.sens_attr)
    scores = given or list(fitted.score_columns) or usual
    id_column, label = column_name(options.id) or fitted.id_column or ID, fitted.label_column
    opened = open_scored(table, [*scores, *sensitive, id_column, *column_names(label)])
    if not given and {ORIGINAL, *usual} <= set(opened.names):
        scores = usual  # a predictions.csv, where the scores' first name may mean something else
    values = zip(*fitted.groups, strict=True) if len(sensitive) > 1 else [fitted.groups]
    rows, ids = read_scored(
        opened,
        {"--score": scores, "--sens-attr": sensitive, "--id": column_names(options.id)},
        optional=column_names(label),
        id_column=id_column,
        known=dict(zip(sensitive, values, strict=True)),
    )
    require(len(rows), "There are no rows.")

    known = without_marks(rows[sensitive], options.missing_values)
    policy = policy_for(options.missing_groups, options.missing_values)
    has_group = known.notna().all(axis=1).to_numpy()
    groups = fitted.group_codes(known.set_axis(fitted.attributes, axis=1), policy == "error" or has_group)
    numbers = fitted.scores(rows[scores])
    codes, chances = fitted.decide(numbers, groups, ids=ids, seed=options.seed)
    columns = {"label": rows[label]} if label in rows and label not in sensitive else {}
    columns["prediction"] = pd.Categorical.from_codes(codes, fitted.classes)
    columns |= dict(zip(class_columns("probability", fitted.classes), chances.T, strict=True))
    columns = leading_ids(ids, id_column, columns | dict(zip(usual, numbers.T, strict=True)))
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
    return result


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
