"""A rule's decisions on rows, as the columns of a table."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.analysis.scored import ID
from gnnfair.errors import listing, require
from gnnfair.fairness.columns import MISSING, as_column
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.draws import draw
from gnnfair.fairness.postprocessing.rule import Rule
from gnnfair.names import folded


def id_columns(ids: pd.Series | None, name: str | None, taken: Collection[str]) -> dict[str, Any]:
    """Return `id`, which every run has, and the ids under their own name, which the rule looks for."""
    if ids is None:
        return {}
    if name is None or folded(name) == ID:
        return {ID: ids}
    require(name not in taken, f"Rename the id column {name}: the output uses that name for another.")
    return {ID: ids, name: ids}


def has_group(sensitive: pd.DataFrame) -> NDArray:
    columns = (as_column(values, "The sensitive attribute") for _, values in sensitive.items())
    return np.logical_and.reduce([column.codes != MISSING for column in columns])


def decide_rows(
    rule: Rule, scores: Floats, groups: NDArray, ids: pd.Series | None, seed: int
) -> tuple[NDArray, dict[str, Any]]:
    """Return the decisions' codes, and the columns that show them. A row without a group gets none."""
    chances = rule.decider.chances(scores, groups.clip(0))
    codes = draw(chances, scores, seed=seed, ids=ids)
    codes[groups == MISSING], chances[groups == MISSING] = MISSING, np.nan
    columns = {"prediction": pd.Categorical.from_codes(codes, rule.classes)}
    for name, values in (("probability", chances.reshape(len(codes), -1)), ("score", scores)):
        names = [name] if len(rule.classes) == 2 else [f"{name}_{one}" for one in rule.classes]
        columns |= dict(zip(names, values.T, strict=True))
    return codes, columns


def require_free_names(sensitive: Collection[str], ours: Collection[str]) -> None:
    clashes = [name for name in sensitive if name in ours]
    require(not clashes, f"Rename the sensitive column {listing(clashes)}: the output uses that name itself.")
