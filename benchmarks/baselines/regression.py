"""scikit-learn's logistic regression on each user's 0/1 row and features, tuned on the validation users."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from gnnfair.graph.adjacency import incidence
from gnnfair.graph.fields import user_fields
from gnnfair.training.regression import INVERSE_STRENGTHS


def design(graph):
    """`graph` is encoded. Its 0/1 columns are made sparse again, which is several times faster to fit."""
    n_users, items, blocks = graph.n_users, graph.items, []
    if graph.links is not None:
        blocks.append(graph.links.astype(float) - sparse.eye_array(n_users))
    if items is not None:
        blocks += [incidence(*pairs.T, (n_users, items.count)) for pairs in items.relations.values()]
    if graph.features is not None:
        values = graph.features.to_numpy(float)
        is_flag = ((values == values.min(0)) | (values == values.max(0))).all(0)
        blocks.append(sparse.csr_array(values - values.min(0) * is_flag))
    if graph.fields is not None or (items is not None and items.are_users):
        fields = user_fields(graph)
        owners = np.repeat(np.arange(n_users), fields.shape[1])
        blocks.append(incidence(owners, fields.ravel(), (n_users, fields.max() + 1)))
    return sparse.hstack(blocks, format="csr", dtype=float)


def search(x, labels, splits):
    """Return the model of the best strength."""
    train, val = x[splits["train"]], x[splits["val"]]
    models = (
        LogisticRegression(C=C, max_iter=1000).fit(train, labels[splits["train"]]) for C in INVERSE_STRENGTHS
    )
    return max(models, key=lambda model: roc_auc_score(labels[splits["val"]], model.decision_function(val)))
