"""`gnnfair.predict`, of a run or of a front."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from gnnfair.runs.fronts import FRONT
from gnnfair.runs.run import Run
from gnnfair.training.data import given_options
from gnnfair.training.fronts import Front, load_front
from gnnfair.training.reloading import predict_run


def predict(
    run: Run | Front | str | os.PathLike[str],
    data: Any = None,
    *,
    model: Any = None,
    mitigation: Any = None,
    device: str | None = None,
    pick: int | None = None,
    max_gap: float | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Return a trained model's prediction and score for each user.

    Parameters
    ----------
    run
        A run or a front, or its directory.
    data
        Whatever `train` takes. By default the data that the run was trained on.
    model
        For a stored run of your own model: its class, its "module:Class", or a module like the one that was
        trained. The run's weights are loaded into a copy.
    mitigation
        For a stored run: those of your own methods that edit the graph, the model or its predictions.
    device
        "cpu", "cuda" or "cuda:N". By default a GPU if there is one.
    pick, max_gap
        Of a front: the model's number, or the largest validation gap to accept.
    **settings
        The other flags of `gnnfair predict`, with underscores, such as `download` and `edge_path`.

    Returns
    -------
    pandas.DataFrame
        On the run's own data, the table of predictions.csv. On any other, ids, predictions and scores.

    Examples
    --------
    >>> import gnnfair
    >>> run = gnnfair.train("synthetic", model="dt")
    >>> gnnfair.predict(run).equals(run.predictions)
    True
    """
    options = given_options(locals(), besides=("run", "data"))
    if not isinstance(run, Run | Front):
        run = Path(run).expanduser()
        if (run / FRONT).is_file():
            run = load_front(run)
    return run.predict(data, **options) if isinstance(run, Front) else predict_run(run, data, **options)
