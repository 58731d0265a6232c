"""Several runs side by side."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pandas.util import hash_pandas_object

from gnnfair.errors import listing
from gnnfair.fairness import Gap
from gnnfair.fairness.estimates import proportion
from gnnfair.report import charts, findings
from gnnfair.report.charts import Series
from gnnfair.report.group_plots import Z
from gnnfair.report.names import metric_title
from gnnfair.report.page import Block, Page, Plot, Section
from gnnfair.report.tables import Sentence, Table, finding, interval, table, text
from gnnfair.report.tradeoffs import Point, accuracy_against_gap
from gnnfair.runs.metadata import REPAIR
from gnnfair.runs.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_RUNS = 40
Runs = Mapping[str, Run]
_METRICS = ("statistical_parity", "equal_opportunity")
_SHOWN_ELSEWHERE = ("model", "data", "seed", REPAIR)


def comparison_page(runs: Runs, metrics: Sequence[str] = ()) -> Page:
    constraints = [run.metrics[REPAIR]["constraint"] for run in runs.values() if REPAIR in run.metrics]
    metrics = list(dict.fromkeys(metrics or [*constraints, *_METRICS]))
    attributes = list(dict.fromkeys(name for run in runs.values() for name in run.audits))
    found = [
        *_differences(runs),
        *_collapsed(runs),
        *_rankings(runs, attributes, metrics),
        *_caveats(runs),
    ]
    sections = [
        Section("The runs", [_overview(runs)]),
        *(
            Section(f"Accuracy against gap by {name}", _by_attribute(runs, name, metrics))
            for name in attributes
        ),
        Section("Settings that differ", _settings(runs)),
    ]
    return Page(
        f"A comparison of {len(runs)} runs", found, sections, subtitle="All figures are of test rows."
    )


def _partition(runs: Runs, key: Callable[[Run], Hashable]) -> dict[Hashable, list[str]]:
    parts: dict[Hashable, list[str]] = {}
    for name, run in runs.items():
        parts.setdefault(key(run), []).append(name)
    return parts


def _data(run: Run) -> Hashable:
    """A post-processed table has no hash of its own, so its column of labels stands for it."""
    return run.metadata.data.sha256 or hash_pandas_object(run.predictions["label"]).sum()


def _test_rows(run: Run) -> Hashable:
    return run.table.in_split("test").tobytes()


_TASK: dict[str, Callable[[Run], Hashable]] = {
    "predict different labels": lambda run: run.metrics["label"],
    "take different classes as positive": lambda run: str(run.metrics["positive_class"]),
    "differ on whether a positive is bad": lambda run: run.config.get("positive_is") == "bad",
}


def _differences(runs: Runs) -> Iterator[Sentence]:
    """Say what keeps the runs' figures from being compared."""
    checks = {"are not on the same data": _data, **_TASK}
    if len(_partition(runs, _data)) == 1:
        checks["are not on the same split, so part of any difference is the luck of the test rows"] = (
            _test_rows
        )
    for words, key in checks.items():
        if len(parts := _partition(runs, key)) > 1:
            alike = "; ".join(", ".join(part) for part in parts.values() if len(part) > 1)
            yield text(f"These runs {words}." + f" Alike in this: {alike}." * bool(alike), "yellow")


def _rankings(runs: Runs, attributes: Sequence[str], metrics: Sequence[str]) -> Iterator[Sentence]:
    # Two models may read different files about the same test users.
    users = _partition(runs, lambda run: run.metadata.data.test_users or id(run))
    is_one_task = all(len(_partition(runs, key)) == 1 for key in _TASK.values())
    if not is_one_task or min(len(users), len(_partition(runs, _data))) > 1:
        yield finding("The runs are not ranked,", "since their figures mean different things.")
        return
    yield _most_accurate(runs)
    for attribute in attributes:
        ranked = {metric: _fairest(runs, attribute, metric) for metric in metrics}
        yield from filter(None, ranked.values())
        if lacking := [metric_title(metric) for metric, sentence in ranked.items() if not sentence]:
            why = "as no two runs have a defined gap and have not collapsed"
            yield text(f"By {attribute} there is no ranking in {listing(lacking)}, {why}.")


def _collapsed(runs: Runs) -> Iterator[Sentence]:
    for name, run in runs.items():
        for warning in findings.collapse_warning(run.collapsed):
            yield text(f"{name}: {warning.plain}", warning.style)


def _accuracy(run: Run) -> tuple[float, tuple[float, float]]:
    test = run.metrics["test"]
    found = proportion(np.array(test["accuracy"]), np.array(test["size"]), Z)
    return test["accuracy"], (float(found.low), float(found.high))


def _ends(values: Mapping[str, tuple[float, tuple[float, float]]], sign: int) -> tuple[str, str, str]:
    """Return the best and the worst run, and how sure their order is. `sign` is 1 if more is better."""
    best, *others = sorted(values, key=lambda name: -sign * values[name][0])
    low, high = values[best][1]
    near = [name for name in others if values[name][1][0] <= high and low <= values[name][1][1]]
    if not near:
        return best, others[-1], f"No other run's interval overlaps that of {best}."
    return best, others[-1], f"That may be chance, as its interval overlaps with: {listing(near)}."


def _most_accurate(runs: Runs) -> Sentence:
    values = {name: _accuracy(run) for name, run in runs.items()}
    best, worst, sure = _ends(values, 1)
    most, least = values[best][0], values[worst][0]
    if most == least:
        return finding(f"Every run is right for {most:.1%} of its test rows.")
    tied = [name for name in values if values[name][0] == most]
    return finding(
        f"Most accurate: {listing(tied)},", f"with {most:.1%} against {least:.1%} for {worst}. {sure}"
    )


def _gaps(runs: Runs, attribute: str, metric: str) -> dict[str, Gap]:
    return {name: run.audits[attribute][metric] for name, run in runs.items() if attribute in run.audits}


def _fairest(runs: Runs, attribute: str, metric: str) -> Sentence | None:
    """A collapsed model has no gap, and wins nothing by that."""
    gaps = _gaps(runs, attribute, metric)
    ranked = {name: gap for name, gap in gaps.items() if not gap.reason and not runs[name].collapsed}
    what = f"{metric_title(metric)} by {attribute}"
    if len(ranked) < 2:
        return None
    values = {name: (gap.gap, gap.interval) for name, gap in ranked.items()}
    best, worst, sure = _ends(values, 1 if next(iter(ranked.values())).is_ratio else -1)
    if ranked[best].gap == ranked[worst].gap:
        return finding(f"The runs tie in {what},", f"at {_described(ranked[best])}.")
    tied = [name for name, gap in ranked.items() if gap.gap == ranked[best].gap]
    left_out = [name for name in runs if name not in ranked]
    hurt = ranked[worst].worse_off if findings.is_clear(ranked[worst]) else None
    whom = "" if hurt is None else f", where people with {findings.who(attribute, hurt)} are worse off"
    return finding(
        f"Fairest in {what}: {listing(tied)},",
        f"with {_described(ranked[best])}. Least fair is {worst}, with {_described(ranked[worst])}{whom}. "
        + sure
        + f" Not ranked: {listing(left_out)}." * bool(left_out),
    )


def _described(gap: Gap) -> str:
    return (
        f"{'a ratio' if gap.is_ratio else 'a gap'} of {gap.gap:.3f} (95% interval {interval(gap.interval)})"
    )


def _caveats(runs: Runs) -> Iterator[Sentence]:
    if weighted := [name for name, run in runs.items() if run.metrics.get(REPAIR, {}).get("weight")]:
        yield text(f"These figures are unweighted, though {listing(weighted)} used weights.", "yellow")
    directions = {findings.direction(one).plain for run in runs.values() for one in run.audits.values()}
    said = f"{directions.pop().strip()} " if len(directions) == 1 else ""
    words = "The intervals allow for the test rows, and not for the seed: to compare methods, run a study."
    yield text(said + words, "dim")


def _overview(runs: Runs) -> Table:
    rows = []
    for name, run in runs.items():
        config, test, (accuracy, limits) = run.config, run.metrics["test"], _accuracy(run)
        methods = list(config.get("mitigation", ()))
        if REPAIR in run.metrics:
            methods.append(f"post-processed for {metric_title(run.metrics[REPAIR]['constraint'])}")
        what = ", ".join([config["model"] or "a table", *methods])
        figures = [test["size"], accuracy, interval(limits), test["macro_f1"], test["auc"]]
        rows.append([name, what, run.metadata.data.name, str(config.get("seed", "")), *figures])
    headers = ["run", "model", "data", "seed", "test rows", "accuracy", "95% interval", "macro F1", "AUC"]
    return table(headers, rows, words=(0, 1, 2))


def _by_attribute(runs: Runs, attribute: str, metrics: Sequence[str]) -> Iterator[Block]:
    for metric in metrics:
        gaps = {name: gap for name, gap in _gaps(runs, attribute, metric).items() if not gap.reason}
        if not gaps:
            continue
        side = "right" if next(iter(gaps.values())).is_ratio else "left"
        caption = f"with 95% intervals. Up and to the {side} is better."
        draw = partial(_tradeoff, runs, gaps, metric_title(metric))
        yield Plot(f"{metric}_{attribute}", draw, f"Accuracy against {metric_title(metric)}, {caption}")
        if len(gaps) > charts.MAX_NAMED:
            values, low, high = np.transpose([(gap.gap, *gap.interval) for gap in gaps.values()])
            draw = partial(charts.rows, list(gaps), [Series("", values, low, high)], metric_title(metric))
            yield Plot(f"{metric}_{attribute}_by_run", draw, "The same gaps, run by run.")
    audits = {name: run.audits[attribute] for name, run in runs.items() if attribute in run.audits}
    yield findings.gap_table(["run"], [([name], one.gaps) for name, one in audits.items()], metrics)
    yield text("* The interval leaves out parity.", "dim")


def _tradeoff(runs: Runs, gaps: dict[str, Gap], title: str) -> "Figure":
    points = []
    for name, run in runs.items():
        # A run without this gap keeps its place, so that each run looks the same in every figure.
        gap, (accuracy, limits) = gaps.get(name, Gap()), _accuracy(run)
        points.append(
            Point(
                name=name, gap=gap.gap, gap_interval=gap.interval, accuracy=accuracy, accuracy_interval=limits
            )
        )
    return accuracy_against_gap(points, gap=title if next(iter(gaps.values())).is_ratio else f"{title} gap")


def _settings(runs: Runs) -> Iterator[Table]:
    """A setting counts if it differs among the runs that have it."""
    configs, values = {}, defaultdict(set)
    for run, results in runs.items():
        config = results.config
        config = config | {f"rule's {name}": value for name, value in config.get(REPAIR, {}).items()}
        configs[run] = {
            name: _spelled(value) for name, value in config.items() if name not in _SHOWN_ELSEWHERE
        }
        for name, value in configs[run].items():
            values[name].add(value)
    if names := [name for name in values if len(values[name]) > 1]:
        rows = ([run, *(config.get(name, "") for name in names)] for run, config in configs.items())
        yield table(["run", *names], rows, words=tuple(range(len(names) + 1)))


def _spelled(value: Any) -> str:
    return listing(value) if isinstance(value, list | tuple) else "" if value is None else str(value)
