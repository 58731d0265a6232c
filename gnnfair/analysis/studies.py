"""From a study's runs to its means, comparisons and findings."""

import json
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair import fairness, keyed
from gnnfair.analysis.study_statistics import BLOCKS, Figure, holm, mean_of
from gnnfair.errors import InputError
from gnnfair.fairness.columns import MISSING
from gnnfair.fairness.counts import Counts, tally
from gnnfair.fairness.findings import HEADLINES
from gnnfair.fairness.metrics import FROM_SCORES, metrics_of
from gnnfair.fairness.own_metrics import OwnMetric, takes_scores, values_by_group
from gnnfair.fairness.rates import Comparable, large_groups, share
from gnnfair.runs import run as run_files
from gnnfair.runs.loading import read_predictions
from gnnfair.runs.metadata import REPAIR, Metadata, read_metadata
from gnnfair.runs.predictions import Predictions, codes_among
from gnnfair.runs.studies import (
    DETAILS,
    METRICS,
    NAMES,
    PENDING,
    PERFORMANCE,
    RESULTS,
    RUNS,
    Entry,
    PooledAudit,
    Record,
    Study,
    Variant,
    read_record,
)

_PARTS = ("", "_low", "_high", "_sd", "_n")
_COMPARISON = ["data", "first", "second", "attribute", "metric", "seeds", "difference", "low", "high", "p"]
_BY_GROUP = ["variant", *NAMES, "attribute", "metric", "group", "mean", "low", "high", "sd", "n"]
_MAX_STRATA = 200
_OF_SCORES = ("auc", *FROM_SCORES)


class _Key(NamedTuple):
    """What a figure is of. Accuracy has no attribute, and a gap no group."""

    metric: str
    attribute: str | None = None
    group: Hashable = None


_Figures = dict[_Key, dict[tuple, Figure]]
"""One variant's figures, each by the test that it was taken in."""


@dataclass(frozen=True, eq=False)
class _Finished:
    seed: int
    config: dict[str, Any]
    metadata: Metadata
    metrics: dict[str, Any]
    table: Predictions | None

    @cached_property
    def test_users(self) -> str | None:
        """The repair of a run over folds tests only some of the run's users, and records no key of them."""
        if self.metadata.data.test_users or self.table is None:
            return self.metadata.data.test_users
        return f"{_keys(self.table.split('test')).sum():016x}"

    @property
    def test(self) -> tuple:
        """Equal for two runs whose figures can be paired."""
        return self.seed, self.test_users, self.metrics["label"], self.metrics["positive_class"]


def open_study(folder: Path) -> Study:
    """Open a study as it ended or, if it has not ended, sum up the runs that it has."""
    record = read_record(folder)
    return Study.read(record, folder) if (folder / RESULTS).is_file() else summarise_study(record, folder, {})


def summarise_study(record: Record, folder: Path, own_metrics: Mapping[str, OwnMetric]) -> Study:
    metrics = list(dict.fromkeys([*record.metrics, *METRICS]))
    entries: list[list[Entry]] = [[] for _ in record.variants]
    for entry in record.entries:
        entries[entry.variant].append(entry)
    rows: list[dict[str, Any]] = []
    means: list[dict[str, Any]] = []
    audits: list[PooledAudit] = []
    by_group, figures, tests = [], [], []
    for number, variant in enumerate(record.variants):
        names, opened = {"variant": number, **variant.names}, [_open(one, folder) for one in entries[number]]
        runs = [one for one in opened if isinstance(one, _Finished)]
        found = _figures(runs, record.metrics, own_metrics)
        for entry, run in zip(entries[number], opened, strict=True):
            place = names | {"seed": entry.seed, "run": entry.run and f"{RUNS}/{entry.run}"}
            rows += [place | row for row in _rows(run, found, metrics)]
        counts = {"seeds": len(runs), "failed": len(opened) - len(runs)}
        counts["collapsed"] = sum(run_files.is_collapsed(run.metrics) for run in runs)
        published = {f"{name}_published": value for name, value in variant.published.items()}
        for attribute in runs[0].metrics["fairness"] if runs else [None]:
            means.append(
                names | {"attribute": attribute} | counts | _means(found, attribute, metrics) | published
            )
        by_group += [
            (*names.values(), key.attribute, key.metric, key.group, *mean_of(list(some.values()))[:5])
            for key, some in found.items()
            if key.group is not None
        ]
        if tables := [run.table.split("test") for run in runs if run.table is not None]:
            audits += pooled_audits(number, tables, own_metrics, n_variants=len(record.variants))
        figures.append(found)
        tests.append({run.seed: run.test for run in runs})

    pairs = list(_pairs(record.variants))
    # As objects, so that a class 1 does not become 1.0 beside a run that failed.
    columns = ["variant", *NAMES, "seed", "attribute", *metrics, *DETAILS, "run", "error"]
    table = pd.DataFrame(rows, columns=columns, dtype=object)
    return Study(
        record=record,
        table=pd.DataFrame(means).astype(dict.fromkeys(NAMES, object)),
        comparisons=_comparisons(record, pairs, figures),
        runs=table.astype(dict.fromkeys(metrics, float) | {"variant": int, "seed": int}),
        by_group=pd.DataFrame(by_group, columns=_BY_GROUP, dtype=object).astype(
            dict.fromkeys(("mean", "low", "high", "sd"), float)
        ),
        audits=audits,
        unpaired=[
            (first, second)
            for first, second in pairs
            if any(tests[second].get(seed, test) != test for seed, test in tests[first].items())
        ],
        directory=folder,
    )


def pooled_audits(
    variant: int, tests: list[Predictions], own_metrics: Mapping[str, OwnMetric], *, n_variants: int
) -> Iterator[PooledAudit]:
    """Audit the test rows of all seeds at once. A user counts once, however many seeds tested them."""
    first = tests[0]
    labels, decisions, scores = (
        np.concatenate([getattr(one, part) for one in tests]) for part in ("labels", "decisions", "y_score")
    )
    ids = pd.concat([one.ids for one in tests], ignore_index=True)
    coding: dict[str, Any] = first.coding | {"min_group_size": (first.min_group_size - 1) * len(tests) + 1}
    for attribute in first.sensitive:
        groups = pd.concat([one.attributes[attribute] for one in tests], ignore_index=True)
        result = fairness.audit(
            first.named(labels),
            first.named(decisions),
            y_score=scores,
            sensitive=groups.astype("category").array,
            cluster=ids if ids.duplicated().any() else None,
            metrics=own_metrics,
            n_audits=n_variants * len(first.sensitive),
            **coding,
        )
        gaps = (result[name] for name in HEADLINES if name in result.gaps)
        limits = {str(gap.measure): gap.interval[1] for gap in gaps if gap.reason is None}
        yield PooledAudit(variant, attribute, list(result.findings), limits)


def _open(entry: Entry, study: Path) -> _Finished | str:
    """Return the run, or why there is none."""
    if entry.error or entry.run is None:
        return str(entry.error)
    folder = study / RUNS / entry.run
    if not folder.exists():
        return PENDING
    try:
        config, metadata = read_metadata(folder)
        metrics = json.loads((folder / run_files.METRICS).read_bytes())
        # The means of a study in format 1 rest on metrics.json alone.
        is_read = metadata.format > 1 or (folder / run_files.PREDICTIONS).exists()
        table = read_predictions(folder, config, metadata, metrics, with_users=False) if is_read else None
        return _Finished(entry.seed, config, metadata, metrics, table)
    except (InputError, OSError, ValueError, KeyError, TypeError) as error:
        return f"{folder} is damaged, so delete it to have it run again: {error}"


def _figures(runs: list[_Finished], wanted: list[str], own_metrics: Mapping[str, OwnMetric]) -> _Figures:
    is_fixed = len(runs) > 1 and len({run.test_users for run in runs}) == 1
    figures: _Figures = {}
    for run in runs:
        values, left_out, by_stratum = _stored_values(run.metrics), {}, {}
        ratio = (1 - run.config["train_ratio"]) / 2 / run.config["train_ratio"]
        if run.table is not None:
            test = run.table.split("test")
            ratio = len(test) / max(int(run.table.in_split("train").sum()) or len(run.table) - len(test), 1)
            values |= _own_values(test, own_metrics)
            if is_fixed:
                left_out = left_out_values(run.table, wanted, own_metrics)
            elif run.metadata.split == "stratified":
                by_stratum = stratum_errors(run.table)
        for key, value in values.items():
            unknown = np.full(min(BLOCKS, run.metrics["test"]["size"]), np.nan) if is_fixed else None
            folds = run.config.get("folds") or 1
            figure = Figure(value, ratio, left_out.get(key, unknown), folds, by_stratum.get(key))
            figures.setdefault(key, {})[run.test] = figure
    return figures


def _stored_values(metrics: dict[str, Any]) -> dict[_Key, float]:
    performance = metrics["test"] | {"val_accuracy": metrics.get("val", {}).get("accuracy")}
    values = {_Key(name): performance[name] for name in PERFORMANCE}
    for attribute, gaps in metrics["fairness"].items():
        values |= {_Key(name, attribute): gap["gap"] for name, gap in gaps.items()}
    return {key: math.nan if value is None else value for key, value in values.items()}


def _own_values(test: Predictions, own_metrics: Mapping[str, OwnMetric]) -> dict[_Key, float]:
    """Return each metric's value in each group, and its gap."""
    values, classes = dict[_Key, float](), np.array(test.classes)
    for attribute in test.sensitive if own_metrics else ():
        codes, groups = pd.factorize(test.attributes[attribute], sort=True)
        sizes = np.bincount(codes[codes >= 0])
        is_shown = sizes >= test.min_group_size
        is_compared = is_shown & large_groups(sizes)
        for name, function in own_metrics.items():
            outputs = test.y_score if takes_scores(function) else classes[test.decisions]
            each = values_by_group(function, classes[test.labels], np.asarray(outputs), codes, len(groups))
            values |= {
                _Key(name, attribute, group): value
                for group, value in zip(groups[is_shown].tolist(), each[is_shown], strict=True)
            }
            compared = each[is_compared & ~np.isnan(each)]
            values[_Key(name, attribute)] = float(np.ptp(compared)) if len(compared) > 1 else math.nan
    return values


def left_out_values(
    table: Predictions, wanted: list[str], own_metrics: Mapping[str, OwnMetric]
) -> dict[_Key, NDArray]:
    """Return the jackknife's values. A gap in scores costs an audit a block, so it must be `wanted`."""
    test = table.split("test")
    of_scores = [name for name in FROM_SCORES if name in wanted]

    def slow_values(rows: Predictions) -> dict[_Key, Any]:
        audits = rows.audits() if of_scores else {}
        gaps = {
            _Key(name, attribute): audits[attribute][name].gap for attribute in audits for name in of_scores
        }
        return (
            {_Key(name): value for name, value in rows.performance().items()}
            | gaps
            | _own_values(rows, own_metrics)
        )

    blocks = _blocks(test)
    found = _without_each(test, blocks, slow_values)
    if len(val := table.split("val")):
        is_right, parts = np.asarray(val.labels == val.decisions), _blocks(val)
        with np.errstate(invalid="ignore"):
            found[_Key("val_accuracy")] = (is_right.sum() - np.bincount(parts, is_right)) / (
                len(val) - np.bincount(parts)
            )
    for attribute, result in test.audits().items():
        found |= {
            _Key(name, attribute): values
            for name, values in _left_out_gaps(test, blocks, attribute, result.groups)
        }
    return found


def stratum_errors(table: Predictions) -> dict[_Key, NDArray]:
    """Return the terms whose squares add up to the variance that the sizes of the strata give a figure.

    This is the jackknife over all labelled users, each with the average outcome of their label and group.
    """
    table = table.take(np.asarray(table.labels) != MISSING)
    labels, n_classes = np.asarray(table.labels), len(table.classes)
    groups = {name: pd.factorize(table.attributes[name], sort=True) for name in table.sensitive}
    strata = np.zeros(len(table), np.intp)
    for codes in (labels, *(codes for codes, _ in groups.values())):
        finer = np.unique(strata * (codes.max() + 2) + codes + 1, return_inverse=True)[1]
        strata = finer if finer.max() < _MAX_STRATA else strata
    sizes, is_tested = np.bincount(strata), table.in_split("test") & (np.asarray(table.decisions) != MISSING)
    test, strata, shares = table.take(is_tested), strata[is_tested], np.append(1 / sizes, 0)

    counts = tally(
        [strata, np.asarray(test.labels), np.asarray(test.decisions)], (len(shares), n_classes, n_classes)
    )
    tables = counts.sum(0) - counts * shares[:, None, None]
    hits = np.einsum("smm->sm", tables)
    values = {
        _Key("accuracy"): hits.sum(1) / tables.sum((1, 2)),
        _Key("macro_f1"): share(2 * hits, tables.sum(1) + tables.sum(2)).mean(1),
    }
    for attribute, (codes, names) in groups.items():
        is_shown = np.bincount(codes[is_tested & (codes >= 0)], minlength=len(names)) >= test.min_group_size
        gaps = _left_out_gaps(test, strata, attribute, names[is_shown].tolist(), shares)
        values |= {_Key(name, attribute): each for name, each in gaps}
    return {key: np.sqrt(sizes) * (each[:-1] - each[-1]) for key, each in values.items()}


def _blocks(rows: Predictions) -> NDArray:
    """Deal the users into blocks by their ids, so that every run has the same blocks."""
    return _keys(rows).argsort().argsort() % BLOCKS


def _keys(rows: Predictions) -> NDArray:
    return keyed.keys(pd.Index(rows.ids), seed=0, purpose="jackknife")


def _without_each(
    rows: Predictions, blocks: NDArray, measure: Callable[[Predictions], dict[_Key, Any]]
) -> dict[_Key, NDArray]:
    each = [measure(rows.take(blocks != block)) for block in range(blocks.max() + 1)]
    keys = {key for values in each for key in values if key.attribute or key.metric in PERFORMANCE}
    return {key: np.array([values.get(key) for values in each], float) for key in keys}


def _left_out_gaps(
    test: Predictions, blocks: NDArray, attribute: str, groups: list[Hashable], shares: NDArray | None = None
) -> Iterator[tuple[str, NDArray]]:
    """Take every block's gaps from one table of counts, over the cells that the whole audit compares.

    With `shares`, only that share of each block is left out.
    """
    shares = np.ones(blocks.max() + 1, int) if shares is None else shares
    codes, n_classes = codes_among(test.attributes[attribute], groups), len(test.classes)
    parts = [np.asarray(part)[codes >= 0] for part in (blocks, codes, test.labels, test.decisions)]
    counts = tally(parts, (len(shares), len(groups), n_classes, n_classes))
    compared = list(range(n_classes)) if test.positive is None else [test.positive]
    whole, stacked = (
        metrics_of(Counts.of(one, test.classes), compared, positive_is_bad=test.positive_is == "bad")
        for one in (counts.sum(0), counts.sum(0) - counts * shares[:, None, None, None])
    )
    for name, metric in stacked.items():
        rule = whole[name].comparable()
        forms = tuple(
            (replace(used, whole=measure) if isinstance(used, Comparable) else measure, harm)
            for (used, harm), (measure, _) in zip(rule.forms, metric.forms, strict=True)
        )
        yield name, replace(rule, forms=forms).value()


def _key(metric: str, attribute: str | None) -> _Key:
    return _Key(metric, None if metric in PERFORMANCE else attribute)


def _means(figures: _Figures, attribute: str | None, metrics: list[str]) -> dict[str, float]:
    means = {name: mean_of(list(figures.get(_key(name, attribute), {}).values())) for name in metrics}
    return {name + part: value for name in metrics for part, value in zip(_PARTS, means[name], strict=False)}


def _rows(run: _Finished | str, figures: _Figures, metrics: list[str]) -> Iterator[dict[str, Any]]:
    """Yield a row for each sensitive attribute, or one with the error."""
    if isinstance(run, str):
        yield {"error": run}
        return
    metadata, data, repair = run.metadata, run.metadata.data, run.metrics.get(REPAIR, {})
    notes = [
        f"The model can read {name} off {proxy}." for name, proxy in data.determined_by_a_feature.items()
    ]
    notes += [
        f"The feature {name} gives the label away, so it was left out." for name in metadata.leaks_dropped
    ]
    notes += [f"The model does not read {name}." for name in metadata.ignored]
    for attribute, absent in run.metrics.get("absent_groups", {}).items():
        notes += [f"In some seeds no test user has {attribute} = {one['group']}." for one in absent]
    details = {
        "collapsed": run_files.is_collapsed(run.metrics),
        "postprocessed": bool(repair),
        "caution": repair.get("caution"),
        "notes": " ".join(filter(None, [*notes, metadata.fading_note])) or None,
        "leaks": ", ".join(metadata.leaks_kept) or data.determined_by_a_feature.get(run.metrics["label"]),
        "class_weights": {True: "balanced", False: "none", None: "its own"}[
            run.config.get("weight_balanced")
        ],
        "label": run.metrics["label"],
        "positive_class": run.metrics["positive_class"],
        "positive_is": run.config.get("positive_is"),
        "test_users": run.test_users,
        "test_size": run.metrics["test"]["size"],
        "graph": data.name,
        "device": metadata.device,
        "gnnfair": metadata.versions["gnnfair"],
        "format": metadata.format,
        "versions": ", ".join(f"{name} {number}" for name, number in metadata.versions.items()),
    }
    for attribute in run.metrics["fairness"]:
        own = {name: figures.get(_key(name, attribute), {}).get(run.test) for name in metrics}
        yield details | {"attribute": attribute} | {name: one.value for name, one in own.items() if one}


def _comparisons(record: Record, pairs: list[tuple[int, int]], figures: list[_Figures]) -> pd.DataFrame:
    """Return second minus first. Holm's correction counts every row."""
    rows = []
    for first, second in pairs:
        names = record.variants[first].data, record.variants[first].name, record.variants[second].name
        keys = (key for key in figures[first] if key.metric in record.metrics and key.group is None)
        for key in sorted(keys, key=lambda key: record.metrics.index(key.metric)):
            after = figures[second].get(key, {})
            mean = mean_of([after[test] - one for test, one in figures[first][key].items() if test in after])
            is_same_score = (
                key.metric in _OF_SCORES and mean.value == mean.sd == 0
            )  # as after post-processing
            if mean.n > 1 and not is_same_score:
                rows.append((*names, key.attribute, key.metric, mean.n, *mean[:3], mean.p))
    table = pd.DataFrame(rows, columns=_COMPARISON)
    return table.assign(p_holm=holm(table["p"].to_numpy(float)))


def _pairs(variants: list[Variant]) -> Iterator[tuple[int, int]]:
    """Yield the variants on one data set that differ in one thing.

    A setting that only one of the two has, such as a mitigation's weight, is no second difference.
    """
    factors = [{"model": one.model, "mitigation": one.mitigation} | one.settings for one in variants]
    for first, second in combinations(range(len(variants)), 2):
        if variants[first].data == variants[second].data:
            other = factors[second]
            if sum(other.get(name, value) != value for name, value in factors[first].items()) == 1:
                yield first, second
