"""NBA, Pokec, German, Bail and Credit: a table of users' numbers, and links between them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.data_process.edges import read_edges
from gnnfair.data_process.files import File
from gnnfair.data_process.named.catalogue import DataSet
from gnnfair.data_process.tables import open_table
from gnnfair.data_process.tables.values import require_numbers
from gnnfair.data_process.users import read_users
from gnnfair.graph import Graph, UsualTask, undirected

_CREDIT_SIMILARITY = 0.7


def read(data_set: DataSet, files: Mapping[str, File]) -> Graph:
    apart = [data_set.label, data_set.sens_attr, *data_set.left_out]
    table = open_table(files["users"], apart)
    users = read_users(table, data_set.user_id and table.column(data_set.user_id)).sorted()
    values = users.values().rename(columns={table.column(name): name for name in apart})
    for name in values.columns.difference(apart[1:]):
        require_numbers(values[name], f"In {table}")
    if data_set.unlabelled is not None:
        label = values[data_set.label].astype("Int64")
        values[data_set.label] = label.mask(label == data_set.unlabelled).clip(upper=1)
    if "edges" in files:
        ends = read_edges(files["edges"], users.ids)
    else:
        ends = _similar_rows(values.drop(columns=[data_set.label, *data_set.left_out]))
    return Graph(
        users=values[apart],
        features=values.drop(columns=apart),
        links=undirected(*ends, n_users=len(values)),
        usual=UsualTask(
            label=data_set.label,
            sens_attr=(data_set.sens_attr,),
            positive_class=data_set.bad_class,
            positive_is="bad" if data_set.bad_class else None,
        ),
    )


def _similar_rows(features: pd.DataFrame) -> tuple[NDArray, NDArray]:
    """NIFTY's rule: link a row to those whose similarity, 1 / (1 + distance), is over 0.7 times its best."""
    from scipy.spatial import KDTree

    points = features.to_numpy(float)
    tree = KDTree(points)
    least = _CREDIT_SIMILARITY * (1 / (1 + tree.query(points, k=2)[0][:, 1]))
    near = tree.query_ball_point(points, 1 / least - 1 + 1e-6)
    sources, targets = np.repeat(np.arange(len(points)), list(map(len, near))), np.concatenate(near)
    is_link = 1 / (1 + np.linalg.norm(points[sources] - points[targets], axis=1)) > least[sources]
    return sources[is_link], targets[is_link]
