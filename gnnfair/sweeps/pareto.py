"""From options to a finished front."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gnnfair.analysis.pages import REPORT
from gnnfair.errors import InputError, require, warn
from gnnfair.fairness.columns import strict
from gnnfair.fairness.own_metrics import OwnMetric
from gnnfair.report import fronts as reports
from gnnfair.runs.fronts import VAL, StoredFront, require_bound
from gnnfair.runs.store import claim, require_free, run_name
from gnnfair.sweeps.search import indicators
from gnnfair.sweeps.search.objectives import bounded
from gnnfair.sweeps.search.request import Request, family_of
from gnnfair.sweeps.search.searching import OnProgress, ScoreCache, Search
from gnnfair.training.data import Names, given_options
from gnnfair.training.fronts import Front, load_front

DEFAULT_MODEL = "fdt"


def pareto(
    data: Any = None,
    *,
    model: Any = DEFAULT_MODEL,
    label: str | None = None,
    sens_attr: Names | None = None,
    objectives: str | Sequence[str | OwnMetric | Mapping[str, OwnMetric]] | None = None,
    space: Mapping[str, Any] | Names | None = None,
    mitigation: Any = None,
    population: int | None = None,
    generations: int | None = None,
    seed: int | None = None,
    split: str | None = None,
    with_feature: Names | None = None,
    without_feature: Names | None = None,
    positive_class: Hashable = None,
    id: str | None = None,
    max_gap: float | None = None,
    against: Iterable[str | os.PathLike[str]] = (),
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> Front:
    """Search a model's settings on validation rows, and report the best trade-offs on test rows.

    Parameters
    ----------
    data
        A table, as a file or a data frame, or anything else that `train` takes.
    model
        "dt", "fdt", "fgp" or "flgbm", or a network as `train` takes it, which may be a torch module.
    label, sens_attr
        The column to predict, and the columns whose intersections are the groups.
    objectives
        Two to five things to minimise; by default gmean_inv and fpr_diff. A function of (y_true, y_pred) or
        (y_true, y_score) stands for its gap between the groups.
    space
        Settings to vary, each with its values, or as texts such as "max_depth=2:8".
    mitigation
        A network's methods, whose strengths are searched; by default "penalty".
    population, generations
        The size of the search. The defaults depend on what one model costs.
    seed
        Sets the split and the search; by default 42.
    split, with_feature, without_feature, positive_class
        As in `train`.
    id
        A table's column of ids, which is no feature.
    max_gap
        Pick the most accurate model whose gaps on the validation rows are at most this.
    against
        The folders of other fronts with the same test rows, to compare with.
    out
        The front's folder. An interrupted search goes on from there. Without it nothing is written.
    jobs, threads, cluster, device
        As in `experiment`.
    on_progress
        Called with a `Progress` as models are scored.
    **settings
        Any other option of `train` or of the model, which is then fixed, such as `max_depth=4`.

    Returns
    -------
    Front
        Its `table` has a row for each model. `pick`, `predict` and `model` choose one and use it.

    Examples
    --------
    >>> import gnnfair
    >>> front = gnnfair.pareto("synthetic", space={"max_depth": [2, 4, 6]}, population=10, generations=2)
    >>> number = front.pick(max_gap=1)
    >>> list(front.predict("synthetic", pick=number))[:4]
    ['id', 'split', 'prediction', 'score']
    """
    options = given_options(locals(), besides=["data", "model", "max_gap", "against", "out", "on_progress"])
    return find_front(
        Request.of(data, model, options),
        out=None if out is None else Path(out),
        max_gap=max_gap,
        against=against,
        on_progress=on_progress,
    )


def find_front(
    request: Request,
    *,
    out: Path | None,
    under: Path | None = None,
    max_gap: float | None = None,
    against: Iterable[str | os.PathLike[str]] = (),
    on_progress: OnProgress | None = None,
) -> Front:
    """Write the front to `out` or, failing that, to a folder named after it `under` another."""
    if out is not None:
        out = out.expanduser()
        require_free(out)
    if max_gap is not None:
        require_bound(max_gap, request.search.objectives)
    others = {
        str(path): load_front(path)
        for path in ([against] if isinstance(against, str | os.PathLike) else against)
    }
    if like := next((other for other in others.values() if train_ratio(other.facts)), None):
        request = request.with_split_of(like)
    job = Search(request, request.load())
    identity = job.facts()
    for name, other in others.items():
        require_comparable(identity, other.facts, name)
    place = out or (under and under / f"front-{run_name(identity)}")
    with claim(place, numbered=out is None, resumes=True) if place else nullcontext() as workspace:
        cache = ScoreCache(workspace.checkpoint if workspace else None, identity)
        with job.runner() as runner:
            outcome = job.run(cache, runner, keep=True, on_progress=on_progress)
        facts = identity | {
            "source": job.loaded.graph.name,
            **job.budget,
            "own_rows": job.own_rows(),
            "against": {
                name: strict(other.table[[*other.objectives, "collapsed"]].to_dict("list"))
                for name, other in others.items()
            },
        }
        front = Front(
            outcome.table,
            outcome.history,
            facts,
            workspace.out if workspace else None,
            outcome.files,
            job.problem.task.splits,
        )
        facts |= {"max_gap": max_gap, "pick": _picked(front, max_gap)}
        facts |= {
            "val_hypervolume": indicators.hypervolume(_points(front, VAL)),
            "indicators": strict(_indicators(front, others)),
        }
        if workspace is not None:
            workspace.publish(lambda folder: _write(front, folder))
    return front


def _picked(front: Front, max_gap: float | None) -> int | None:
    """A bound that no model meets must not cost the search."""
    try:
        return None if max_gap is None else front.pick(max_gap)
    except InputError as error:
        warn(str(error))
        return None


def _write(front: Front, folder: Path) -> None:
    front.write(folder)
    page = reports.front_page(front)
    (folder / REPORT).write_text(page.html(), encoding="utf-8")
    next(iter(page.figures.values())).savefig(folder / "front.png", dpi=200)


def _points(front: StoredFront, prefix: str = "") -> NDArray:
    values = front.table[[prefix + name for name in front.objectives]].to_numpy(float)
    return indicators.as_points(bounded(values, front.objectives))


def _indicators(front: StoredFront, others: Mapping[str, StoredFront]) -> dict[str, dict[str, float]]:
    """Return the indicators on the test rows, against the non-dominated points of all these fronts."""
    fronts = {"this": _points(front)} | {name: _points(other) for name, other in others.items()}
    found = indicators.compare(fronts)
    for name, points in fronts.items():
        found[name]["covered_by_this"] = indicators.coverage(fronts["this"], points)
        found[name]["covers_this"] = indicators.coverage(points, fronts["this"])
    return found


def require_comparable(ours: Mapping[str, Any], theirs: Mapping[str, Any], name: str) -> None:
    for key in ("objectives", "label", "positive_class", "sens_attr"):
        require(ours[key] == theirs[key], f"--against: {name} differs from this search in its {key}.")
    if ours["test_rows"] == theirs["test_rows"]:
        return
    ratio = train_ratio(theirs)
    if ours["seed"] != theirs["seed"]:
        advice = f"Give its --seed {theirs['seed']}."
    elif ratio == train_ratio(ours):
        advice = "Its data or its labelled rows differ."
    elif ratio is None and not family_of(ours["model"]).splits_in_quarters:
        advice = (
            "A network cannot take the split that trees take by default. Run this search alone, then the "
            f"trees' with --against it, or repeat the trees' with --train-ratio {train_ratio(ours)}."
        )
    else:
        advice = "Leave --train-ratio out." if ratio is None else f"Give its --train-ratio {ratio}."
    raise InputError(f"--against: {name} has other test rows than this search. {advice}")


def train_ratio(facts: Mapping[str, Any]) -> float | None:
    """Return None for a table that was split in quarters."""
    in_quarters = facts.get("in_quarters", family_of(facts["model"]).splits_in_quarters)
    return None if in_quarters else facts["options"]["train_ratio"]
