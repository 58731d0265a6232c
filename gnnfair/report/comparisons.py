"""Several runs side by side."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from pandas.util import hash_pandas_object

from gnnfair.errors import listing
from gnnfair.fairness import Audit, Gap
from gnnfair.fairness.findings import by_harm
from gnnfair.report import charts, findings
from gnnfair.report.charts import Series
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
Audits = Mapping[str, Mapping[str, Audit]]
"""By run, and then by attribute."""
_METRICS = ("statistical_parity", "equal_opportunity")
_SHOWN_ELSEWHERE = ("model", "data", "seed", REPAIR)


def comparison_page(runs: Runs, audits: Audits, metrics: Sequence[str] = ()) -> Page:
    """`audits` has each run's, all under one correction."""
    constraints = [run.metrics[REPAIR]["constraint"] for run in runs.values() if REPAIR in run.metrics]
    metrics = list(dict.fromkeys(metrics or [*constraints, *_METRICS]))
    attributes = list(dict.fromkeys(name for own in audits.values() for name in own))
    found = [
        *_differences(runs),
        *_unranked(runs),
        *_findings(audits, attributes, metrics),
        *_rankings(runs, audits, attributes, metrics),
        *_caveats(runs, audits),
    ]
    sections = [
        Section("The runs", [_overview(runs)]),
        *(
            Section(f"Accuracy against gap by {name}", _by_attribute(runs, audits, name, metrics))
            for name in attributes
        ),
        Section("Settings that differ", _settings(runs)),
    ]
    return Page(
        f"A comparison of {len(runs)} runs", found, sections, subtitle="All figures are of test rows."
    )


def _findings(audits: Audits, attributes: Sequence[str], metrics: Sequence[str]) -> Iterator[Sentence]:
    """Give each run's leading finding in the compared metrics, in order of harm, then the runs with none."""
    told, without = [], defaultdict(list)
    for name, own in audits.items():
        for attribute, result in own.items():
            gaps = [result[metric] for metric in metrics]
            if found := by_harm(gap.finding for gap in gaps if gap.finding):
                told.append((attribute, found[0], f"In {name}"))
            else:
                without[attribute].append((name, gaps))
    for parts in by_harm(told, itemgetter(1))[: findings.MAX_SENTENCES]:
        yield findings.sentence(*parts)
    if len(told) > findings.MAX_SENTENCES:
        yield text(f"The tables star the findings of {len(told) - findings.MAX_SENTENCES} more.")
    for attribute in filter(without.__contains__, attributes):
        names, each = zip(*without[attribute], strict=True)
        gaps = [gap for own in each for gap in own if not gap.is_ratio]
        is_bounded = gaps and not any(gap.reason or gap.is_thin for gap in gaps)
        size = f"up to {max(gap.interval[1] for gap in gaps):.3f}" if is_bounded else "any size"
        yield finding(
            f"By {attribute}, these runs have no finding in the compared metrics: {listing(names)}.",
            f"A gap of {size} could have been missed.",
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
    "differ on whether a positive is bad": lambda run: run.table.positive_is == "bad",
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


def _rankings(
    runs: Runs, audits: Audits, attributes: Sequence[str], metrics: Sequence[str]
) -> Iterator[Sentence]:
    # Two models may read different files about the same test users.
    users = _partition(runs, lambda run: run.metadata.data.test_users or id(run))
    is_one_task = all(len(_partition(runs, key)) == 1 for key in _TASK.values())
    if not is_one_task or min(len(users), len(_partition(runs, _data))) > 1:
        yield finding("The runs are not ranked,", "since their figures mean different things.")
        return
    runs = {name: run for name, run in runs.items() if not run.metadata.leaks_kept}
    if len(runs) < 2:
        return
    yield _most_accurate(runs)
    for attribute in attributes:
        ranked = {metric: _fairest(runs, audits, attribute, metric) for metric in metrics}
        yield from filter(None, ranked.values())
        if lacking := [metric_title(metric) for metric, sentence in ranked.items() if not sentence]:
            why = "since it needs two runs that have a gap and have not collapsed"
            yield text(f"By {attribute} there is no ranking in {listing(lacking)}, {why}.")


def _unranked(runs: Runs) -> Iterator[Sentence]:
    for name, run in runs.items():
        for warning in findings.collapse_warning(run.collapsed):
            yield text(f"{name}: {warning.plain}", warning.style)
        if leaks := run.metadata.leaks_kept:
            yield text(
                f"{name} reads {listing(leaks)}, which gives the label away, so it is not ranked.", "yellow"
            )


def _accuracy(run: Run) -> tuple[float, tuple[float, float]]:
    return run.metrics["test"]["accuracy"], run.accuracy_interval


def _order(values: Mapping[str, tuple[float, tuple[float, float]]], sign: int) -> tuple[list[str], str, str]:
    """Return the best runs, the worst one, and how sure their order is. `sign` is 1 if more is better."""
    ranked = sorted(values, key=lambda name: -sign * values[name][0])
    best = [name for name in ranked if values[name][0] == values[ranked[0]][0]]
    low, high = min(values[name][1][0] for name in best), max(values[name][1][1] for name in best)
    others = ranked[len(best) :]
    near = [name for name in others if values[name][1][0] <= high and low <= values[name][1][1]]
    apart = [name for name in others if name not in near]
    sure = [
        f"The lead over {listing(apart)} is beyond the 95% intervals, which do not overlap." * bool(apart),
        f"The lead over {listing(near)} may be chance, as the 95% intervals overlap." * bool(near),
    ]
    return best, ranked[-1], " ".join(filter(None, sure))


def _most_accurate(runs: Runs) -> Sentence:
    values = {name: _accuracy(run) for name, run in runs.items()}
    best, worst, sure = _order(values, 1)
    most, least = values[best[0]][0], values[worst][0]
    if most == least:
        return finding(f"Every run is right for {most:.1%} of its test rows.")
    return finding(
        f"Most accurate: {listing(best)},", f"with {most:.1%} against {least:.1%} for {worst}. {sure}"
    )


def _gaps(audits: Audits, attribute: str, metric: str) -> dict[str, Gap]:
    return {name: own[attribute][metric] for name, own in audits.items() if attribute in own}


def _fairest(runs: Runs, audits: Audits, attribute: str, metric: str) -> Sentence | None:
    """A collapsed model has no gap, and wins nothing by that."""
    ranked = {
        name: gap
        for name, gap in _gaps(audits, attribute, metric).items()
        if name in runs and not gap.reason and not runs[name].collapsed
    }
    what = f"{metric_title(metric)} by {attribute}"
    if len(ranked) < 2:
        return None
    values = {name: (gap.gap, gap.interval) for name, gap in ranked.items()}
    best, worst, sure = _order(values, 1 if next(iter(ranked.values())).is_ratio else -1)
    if worst in best:
        return finding(f"The runs tie in {what},", f"at {_described(ranked[worst])}.")
    left_out = [name for name in audits if name not in ranked]
    return finding(
        f"Fairest in {what}: {listing(best)},",
        f"with {_described(ranked[best[0]])}. Least fair is {worst}, with {_described(ranked[worst])}. {sure}"
        + f" Not ranked: {listing(left_out)}." * bool(left_out),
    )


def _described(gap: Gap) -> str:
    return (
        f"{'a ratio' if gap.is_ratio else 'a gap'} of {gap.gap:.3f} (95% interval {interval(gap.interval)})"
    )


def _caveats(runs: Runs, audits: Audits) -> Iterator[Sentence]:
    if len({run.table.weight for run in runs.values()}) > 1:
        weighted = [f"{name} by {run.table.weight}" for name, run in runs.items() if run.table.weight]
        yield text(f"These runs are not weighted alike: {listing(weighted)}.", "yellow")
    directions = {findings.direction(one).plain for own in audits.values() for one in own.values()}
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


def _by_attribute(runs: Runs, audits: Audits, attribute: str, metrics: Sequence[str]) -> Iterator[Block]:
    for metric in metrics:
        gaps = {name: gap for name, gap in _gaps(audits, attribute, metric).items() if not gap.reason}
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
    rows = [([name], own[attribute].gaps) for name, own in audits.items() if attribute in own]
    yield findings.gap_table(["run"], rows, metrics)
    yield text(findings.STAR_NOTE, "dim")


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
