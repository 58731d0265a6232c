"""A stored rule's decisions on new rows."""

import logging
import os
from collections.abc import Hashable, Iterable
from pathlib import Path

import pandas as pd

from gnnfair.api.samples import Names, as_names
from gnnfair.api.scored import ID, TableSource, decide_rows, has_group, read_scored, require_free_names
from gnnfair.errors import listing, require
from gnnfair.fairness import RandomizedPostProcessor
from gnnfair.fairness.columns import MISSING
from gnnfair.fairness.inputs import MISSING_LEVEL, require_choice
from gnnfair.fairness.postprocessing.processor import COLLAPSED
from gnnfair.fairness.postprocessing.rule import Rule
from gnnfair.fairness.postprocessing.storage import from_json
from gnnfair.runs.directory import replace_file
from gnnfair.runs.repairs import RULE, Repair

RuleSource = str | os.PathLike[str] | Repair | RandomizedPostProcessor
_MAX_RULE_BYTES = 50_000_000
log = logging.getLogger(__name__)


def apply(
    rule: RuleSource,
    table: TableSource,
    *,
    out: str | os.PathLike[str] | None = None,
    score: Names = (),
    sens_attr: Names = (),
    id: str | None = None,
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
    fitted = _open_rule(rule)
    usual = ["score"] if len(fitted.classes) == 2 else [f"score_{name}" for name in fitted.classes]
    scores, sensitive = (
        as_names(score or fitted.score_columns or usual),
        _sensitive_columns(fitted, sens_attr),
    )
    values = zip(*fitted.groups, strict=True) if len(sensitive) > 1 else [fitted.groups]
    id_column, label = id or fitted.id_column or ID, fitted.label_column
    rows, ids = read_scored(
        table,
        {"--score": scores, "--sens-attr": sensitive, "--id": as_names(id)},
        optional=as_names(label),
        id_column=id_column,
        as_text=[name for name, own in zip(sensitive, values, strict=True) if _are_text(own)],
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
    columns = columns if ids is None else {ID: ids} | columns
    require_free_names(sensitive, columns)
    result = pd.DataFrame(columns | dict(rows[sensitive].items()), copy=False)

    if fitted.collapsed:
        log.warning(COLLAPSED)
    if (groups == MISSING).any():
        log.warning("Rows without a group get no decision: %s.", f"{(groups == MISSING).sum():,}")
    if ids is None and not fitted.settings.deterministic:
        log.warning(
            "There is no column %r (--id), so a person may get another draw in another batch.", id_column
        )
    if file:
        from gnnfair.runs.table_files import write_table

        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, lambda draft: write_table(result, draft))
    return result.set_axis(table.index) if isinstance(table, pd.DataFrame) else result


def _open_rule(source: RuleSource) -> Rule:
    if isinstance(source, Repair | RandomizedPostProcessor):
        return (source.rule if isinstance(source, Repair) else source).rule
    path = Path(source).expanduser()
    path = path / RULE if path.is_dir() else path
    require(path.is_file(), f"There is no rule {path}. `gnnfair postprocess` writes one.")
    require(path.stat().st_size <= _MAX_RULE_BYTES, f"{path} is too large to be a rule, which comes first.")
    return from_json(path.read_bytes(), path)


def _sensitive_columns(rule: Rule, given: Names) -> list[str]:
    """Return the table's name for each of the rule's attributes."""
    names = as_names(given)
    if not names or set(names) == set(rule.attributes):
        return rule.attributes
    require(
        len(names) == len(rule.attributes),
        f"Give one --sens-attr for each of the rule's, in this order: {listing(rule.attributes)}.",
    )
    return names


def _are_text(values: Iterable[Hashable]) -> bool:
    return any(isinstance(value, str) and value != MISSING_LEVEL for value in values)
