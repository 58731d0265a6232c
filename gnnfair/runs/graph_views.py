"""The gaps among users who sit alike in the graph: by degree, and by their neighbours' groups."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gnnfair import fairness
from gnnfair.bins import in_named_bins
from gnnfair.errors import listing, require, warn
from gnnfair.fairness import Audit, ConditionalParity
from gnnfair.fairness.columns import MISSING, as_column, name_of
from gnnfair.fairness.factors import as_factor
from gnnfair.fairness.postprocessing.draws import checked_ids, spelled_ids
from gnnfair.graph import Graph
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.names import find_name, places_among
from gnnfair.runs.predictions import DEGREE, Predictions

BINS = 5
NEIGHBOURS = "neighbours"
_TITLES = {DEGREE: "node degree", NEIGHBOURS: "neighbours in own group"}
_SHARE_CUTS, _SHARE_NAMES = (
    [0.25, 0.5, 0.75],
    ["under 25%", "25% to 50%", "50% to 75%", "75% or more", "none"],
)


@dataclass(frozen=True, eq=False)
class Band:
    """The users in one range of a view."""

    name: str
    users: int
    accuracy: float
    """NaN without labels."""
    audit: Audit


@dataclass(frozen=True, eq=False)
class View:
    kind: str
    """degree, or neighbours for the share of a user's neighbours who are in the user's own group."""
    attribute: str
    bands: list[Band]


def views_of(table: Predictions, *, n_audits: int, **keywords: Any) -> list[View]:
    """Audit each band of each view. A view counts as one of the `n_audits` that share a correction.

    The `keywords` are further ones of `fairness.audit`, such as the weights.
    """
    views = []
    for (kind, attribute), column in view_columns(table).items():
        values = table.attributes[column]
        if kind == DEGREE:
            bins = as_factor(values, DEGREE, BINS)
            codes, names = bins.codes, list(map(name_of, bins.levels))
        else:
            codes = np.where(
                values.isna(), len(_SHARE_CUTS) + 1, np.searchsorted(_SHARE_CUTS, values, "right")
            )
            names = _SHARE_NAMES
        result = fairness.audit(
            table.y_true,
            table.y_pred,
            sensitive=table.columns([attribute], [attribute]),
            by={_TITLES[kind]: pd.Categorical.from_codes(codes, names)},
            n_audits=n_audits,
            **table.coding | keywords,
        )
        is_right = np.full(len(table), np.nan) if table.labels is None else table.labels == table.decisions
        bands = [
            Band(name, int(np.sum(codes == code)), float(is_right[codes == code].mean()), result.by[name])
            for code, name in enumerate(names)
            if name in result.by
        ]
        views.append(View(kind, attribute, bands))
    return views


def view_columns(table: Predictions) -> dict[tuple[str, str], str]:
    """Return the column behind each kind of view and attribute that the table allows."""
    columns = {(DEGREE, name): table.degree for name in table.sensitive if table.degree}
    shares = {(NEIGHBOURS, name): share_column(name) for name in table.sensitive}
    return columns | {view: column for view, column in shares.items() if column in table.attributes}


def parity_given_degree(table: Predictions, n_audits: int) -> dict[str, ConditionalParity]:
    """By attribute. It needs a positive class, and degrees that differ."""
    if table.degree is None or table.positive is None or table.attributes[table.degree].nunique() < 2:
        return {}
    options: dict[str, Any] = table.coding | {
        "given": table.attributes[[table.degree]],
        "n_audits": n_audits,
    }
    return {
        name: fairness.conditional_demographic_parity(
            table.y_pred, sensitive=table.columns([name], [name]), bins=BINS, **options
        )
        for name in table.sensitive
    }


def share_column(attribute: Hashable) -> str:
    return f"neighbours_same_{attribute}"


def graph_column(graph: Graph, name: str) -> pd.Series | None:
    for frame in (graph.users, graph.features):
        if frame is not None and (found := find_name(name, list(frame))) is not None:
            return frame[found].reset_index(drop=True)
    return None


def places_in(graph: Graph, ids: pd.Series | None, n_rows: int, name: str) -> NDArray:
    """Return the graph's user for each row of the table called `name`."""
    if ids is None:
        require(
            n_rows == graph.n_users and graph.users.index.equals(pd.RangeIndex(n_rows)),
            f"--graph needs each row's user, and {name} has no column id. Name the column with --id.",
        )
        warn(f"There is no column id (--id), so the rows of {name} are taken as the graph's users, in order.")
        return np.arange(n_rows)
    users, wanted = graph.users.index, pd.Index(checked_ids(ids))
    if not users.dtype.kind == wanted.dtype.kind == "i":
        users, wanted = (pd.Index(spelled_ids(one.to_series())) for one in (users, wanted))
    places = users.get_indexer(wanted)
    require(
        places.min() >= 0,
        f"{np.sum(places < 0):,} of the {n_rows:,} ids in {name} are no users of {graph.name}, such as "
        f"{listing(wanted[places < 0], 3)}. Its ids look like {listing(users, 3)}.",
    )
    return places


def own_group_shares(graph: Graph, places: NDArray, groups: pd.Series) -> NDArray:
    """Return the share of each row's neighbours who are in the row's group, of those whose group is known.

    A neighbour who is not in the table has the group that the graph gives it, if any.
    """
    column = as_column(groups, "The sensitive attribute")
    codes, n_groups = np.full(graph.n_users, MISSING), len(column.levels)
    if (values := graph_column(graph, str(groups.name))) is not None:
        theirs = as_column(in_named_bins(values, column.levels), "The graph's attribute")
        found = np.array([*places_among(theirs.levels, column.levels), MISSING])
        found[:-1][found[:-1] == MISSING] = n_groups  # a group that the table lacks is another group
        codes = found[theirs.codes]
    codes[places] = column.codes
    known = np.flatnonzero(codes != MISSING)
    members = sparse.csr_array((np.ones(len(known)), (known, codes[known])), shape=(len(codes), n_groups + 1))
    counts = user_neighbours(graph).times(members) - members  # each user is linked to itself
    alike, everyone = counts.multiply(members).sum(axis=1), counts.sum(axis=1)
    is_defined = (everyone > 0) & (codes != MISSING)
    return np.divide(alike, everyone, out=np.full(len(codes), np.nan), where=is_defined)[places]
