"""From a run or a table of scores to a rule, judged on rows that it was not fitted on."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.analysis.options import PostprocessOptions, with_keywords
from gnnfair.analysis.pages import REPORT
from gnnfair.checked import flag
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.fairness import RandomizedPostProcessor
from gnnfair.fairness.columns import MISSING, Column, as_column, intersection, name_of
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.inputs import FEWEST_PEOPLE, as_weights, in_rows, require_whole, settle_missing
from gnnfair.fairness.postprocessing.draws import MAX_SEED, checked_ids, numbers_of, people_of
from gnnfair.fairness.postprocessing.evaluation import evaluate
from gnnfair.fairness.postprocessing.goal import Settings, implied_objective, operating_score
from gnnfair.fairness.postprocessing.rows import Labelled
from gnnfair.names import SPLITS, places_among, split_name
from gnnfair.runs.columns import column_names
from gnnfair.runs.metadata import FORMAT, REPAIR, DataInfo, Metadata
from gnnfair.runs.opening import Reading, Source, as_run, open_predictions
from gnnfair.runs.predictions import Predictions
from gnnfair.runs.repairs import Repair, evaluation_json, rule_codes, rule_rows
from gnnfair.runs.run import Run
from gnnfair.runs.store import claim

TRAIN, VAL, TEST = range(3)
TEST_SHARE = 0.3
_COSTS = ("objective", "false_positive_cost", "false_negative_cost")


@with_keywords(PostprocessOptions)
def postprocess(source: Source, options: PostprocessOptions) -> Repair:
    """Close a gap by fitting a decision rule to a run's scores, or to any table of them.

    Parameters
    ----------
    source
        A run or its directory, or a file or data frame. The rule is fitted on its validation rows, and
        judged on its test rows.

    Returns
    -------
    Repair
        A run with the rule's decisions. It also has the `rule`, and the `figures` before and after.

    Examples
    --------
    >>> import numpy as np, pandas as pd, gnnfair
    >>> rng = np.random.default_rng(0)
    >>> table = pd.DataFrame({"sex": ["f", "m"] * 2000, "p": rng.random(4000) * ([0.7, 1] * 2000)})
    >>> table["y"] = rng.random(4000) < table["p"]
    >>> repair = gnnfair.postprocess(table, label="y", score="p", sens_attr="sex")
    >>> gap = repair.figures.loc["equalized_odds"]
    >>> bool(gap["after"] < gap["before"] / 2)
    True
    """
    settings = _settings(options)
    if options.seed is not None:
        require_whole("--seed", options.seed, 0, MAX_SEED)
    if options.min_group_size is not None:
        require_whole("--min-group-size", options.min_group_size, 1)
    with nullcontext() if options.out is None else claim(Path(options.out)) as place:
        run = as_run(source)
        table, counts = _opened(run or source, run, options)
        repair = _repair(table, run, settings, options, counts, place.out if place else None)
        if place:
            place.publish(lambda folder: _write(repair, folder))
    return repair


def _write(repair: Repair, folder: Path) -> None:
    from gnnfair.report.repairs import repair_page  # loads rich

    repair.write(folder)
    (folder / REPORT).write_text(repair_page(repair).html(), encoding="utf-8")


def _settings(options: PostprocessOptions) -> Settings:
    usual = RandomizedPostProcessor().get_params()
    return Settings(**usual | {name: one for name in usual if (one := getattr(options, name)) is not None})


def _opened(
    source: Source, run: Run | None, options: PostprocessOptions
) -> tuple[Predictions, dict[str, int]]:
    """Return the rows with the splits that the rule uses, and counts of those that it cannot."""
    reading = Reading.of(options, others={"--weight": column_names(options.weight)})
    if run is None:
        label, columns = reading.label, (*reading.score, *reading.sens_attr)
        require(
            label and reading.score and reading.sens_attr,
            "Post-processing a table needs --label, --score and --sens-attr.",
        )
        require(label not in columns, f"The label {label} cannot also be the score or a group.")
    else:
        require(
            not isinstance(run, Repair),
            f"{run.directory or 'This run'} is post-processed already. Give the run or file it came from.",
        )
        own = ["threshold", "positive_class", *["test_share"] * bool(run.table.in_split("val").any())]
        given = [flag(name) for name in own if getattr(options, name) is not None]
        require(not given, f"A run has its own labels, scores and split, so leave out {listing(given)}.")
    table, split_column = open_predictions(source, reading)
    require(table.sensitive, "This run has no sensitive column. Name one with --sens-attr.")
    require(
        len(table.classes) == 2 or table.positive is None,
        f"--positive-class is for two classes, not {len(table.classes)}.",
    )
    is_labelled, splits = table.labels != MISSING, table.splits
    if run is None and not np.all(is_labelled):
        warn(f"Rows without a label get a decision, and count in no figure: {np.sum(~is_labelled):,}.")
    if split_column is not None and options.test_share is None:
        splits = _given_splits(split_column, table.name)
    elif splits is None or not np.isin(splits, (TRAIN, VAL)).any():  # a run over folds has only test users
        splits = _drawn_splits(table, options)
        if split_column is not None:
            warn("With --test-share the split column is ignored, and every row is used.")
    unsplit = 0 if run else int(np.sum(is_labelled & (splits == MISSING)))
    if unsplit:
        warn(f"Rows with a blank split get a decision, and count in no figure: {unsplit:,}.")
    return replace(table, splits=np.where(is_labelled, splits, MISSING)), {"rows_without_split": unsplit}


def _given_splits(values: pd.Series, name: str) -> NDArray:
    column = as_column(values, "The split")
    codes = places_among(map(split_name, column.levels), SPLITS)
    require(
        MISSING not in codes and TEST in codes and {TRAIN, VAL} & set(codes),
        f"The split column of {name} holds {listing(column.levels, 5) or 'nothing'}. It needs test, and "
        "val or train, and nothing else. To ignore it and split at random, give --test-share.",
    )
    return column.renumbered(codes, list(SPLITS)).codes


def _drawn_splits(table: Predictions, options: PostprocessOptions) -> NDArray:
    """All the rows of one id fall on one side."""
    share, seed = TEST_SHARE if options.test_share is None else options.test_share, int(options.seed or 0)
    require(
        isinstance(share, float | int) and 0 < share < 1,
        f"--test-share must be above 0 and below 1, not {share}.",
    )
    if table.ids is None:
        # A stream of its own: the plain one of this seed may be what simulated the table.
        numbers = np.random.default_rng([seed, *b"held out"]).random(len(table))
    else:
        numbers = numbers_of(checked_ids(table.ids), seed=seed, purpose="held out")
    return np.where(numbers < share, np.int8(TEST), np.int8(VAL))


def _repair(
    table: Predictions,
    run: Run | None,
    settings: Settings,
    options: PostprocessOptions,
    counts: dict[str, int],
    directory: Path | None,
) -> Repair:
    offered, weight = np.asarray(table.splits), next(iter(table.columns(column_names(options.weight))), None)
    groups = _groups(table)
    splits = np.where(groups.codes == MISSING, MISSING, offered)
    fitted_on = VAL if (offered == VAL).any() else TRAIN
    if fitted_on == TRAIN:
        warn("With no labelled val rows the rule is fitted on the train rows, whose scores may flatter it.")
    is_small = _is_small(groups, splits == fitted_on, splits == TEST, options.min_group_size)
    small = [groups.levels[code] for code in np.flatnonzero(is_small)]
    is_ruled = ~is_small[groups.codes]
    is_offered, is_test = (splits == fitted_on) & is_ruled, (splits == TEST) & is_ruled
    weights = _weights(table, weight, is_offered | is_test)
    is_fitting = is_offered & (weights is None or weights > 0)
    require(
        is_fitting.any() and is_test.any() and (weights is None or weights[is_test].any()),
        f"A rule needs rows to be fitted on and rows to be judged on. There are {is_fitting.sum():,} "
        f"and {is_test.sum():,}.",
    )
    people = None if table.ids is None else _test_people(table.ids, is_fitting, is_test)
    left_out, before = offered[splits != offered], rule_codes(table, table.decisions)

    rows = table.take(is_offered)
    fitting = Labelled.of(
        rows.y_score,
        rows.y_true,
        rows.attributes[rows.sensitive],
        None if weights is None else weights[is_offered],
        rows.positive_class,
        rows.classes,
        "keep",
    )
    fitting = replace(fitting, dropped=int((left_out == fitted_on).sum()))
    keeps_costs = all(getattr(options, name) is None for name in _COSTS)
    if keeps_costs:
        is_balanced = bool(run and run.config.get("weight_balanced"))
        implied = implied_objective(fitting, before[is_fitting], table.threshold, is_balanced=is_balanced)
        settings = replace(settings, **implied)
    processor = RandomizedPostProcessor(**asdict(settings))
    fitter = processor.fit_rows(settings, fitting, table.sensitive)
    fitted = replace(
        processor.rule,
        seed=processor.rule.seed if options.seed is None else int(options.seed),
        score_columns=table.score_columns,
        id_column=table.id_column,
        label_column=table.label,
    )
    processor.rule_ = rule = fitted
    if small:
        names = listing(map(name_of, small))
        warn(f"These groups have too few fitting rows, and keep the model's decisions: {names}.")
        cut = operating_score(fitting, before[is_fitting]) if table.threshold is None else table.threshold
        processor.rule_ = rule = fitted.with_unchanged(small, cut)

    codes = rule.group_codes(table.attributes[table.sensitive], needed=is_test)
    if undecided := int((codes == MISSING).sum()):
        warn(f"Rows whose group is missing, or new to the rule, get no decision: {undecided:,}.")
    after, chances = rule.decide(np.asarray(table.scores, float), codes, ids=table.ids)
    evaluation = evaluate(
        fitter,
        fitted,
        rule_rows(
            table.take(is_test),
            Column(codes[is_test], fitted.groups),
            None if weights is None else weights[is_test],
        ),
        before=before[is_test],
        after=after[is_test],
        fitting_before=before[is_fitting],
        people=people,
        positive_is_bad=table.positive_is == "bad",
    )

    chosen = asdict(settings) | {"sens_attr": table.sensitive, "weight": weight, "seed": options.seed}
    repair = Repair.of(
        replace(
            table,
            splits=splits,
            decisions=rule_codes(table, after),
            chances=chances,
            original_decisions=table.decisions,
            threshold=None,
            folds=None,
            weight=weight,
            prediction_column=None,
            sensitive=list(dict.fromkeys([*table.sensitive, *(run.table.sensitive if run else ())])),
        ),
        config=_config(table, run, options) | {REPAIR: chosen},
        metadata=_metadata(table, run),
        history=run.history if run else None,
        rule=processor,
        directory=directory,
    )
    vars(repair)["evaluation"] = evaluation  # as if it had been read already
    metrics = repair.metrics
    for name in metrics["dropped_rows"]:  # the audits never saw the test rows without a group
        metrics["dropped_rows"][name] += int((left_out == TEST).sum())
    metrics[REPAIR] = {
        **chosen,
        "keeps_operating_point": keeps_costs,
        "fitted_on": SPLITS[fitted_on],
        "fitting_rows": len(fitting.labels),
        "small_groups": list(map(name_of, small)),
        "rows_left_out": len(left_out),
        **counts,
        "rows_without_weight": int((is_offered & ~is_fitting).sum()),
        "repeated_test_rows": 0 if people is None else len(people) - len(pd.unique(people)),
        "collapsed": rule.collapsed or metrics["test"]["collapsed"],
        "caution": " ".join(fitter.cautions) or None,
        **evaluation_json(evaluation),
        "fairness_before": {name: result.to_dict() for name, result in repair.audits_before.items()},
    }
    return repair


def _groups(table: Predictions) -> Column:
    """Apply the policy on missing groups. A row that it drops gets -1, and so can be in no split."""
    names = {name: f"The sensitive attribute {name!r}" for name in table.sensitive}
    columns = [(what, as_column(table.attributes[name], what)) for name, what in names.items()]
    in_use = np.asarray(table.splits) != MISSING
    settle_missing([(what, column.subset(in_use)) for what, column in columns], table.missing_groups)
    settled, rows = settle_missing(columns, "keep" if table.missing_groups == "keep" else "drop")
    groups = intersection(settled)
    return Column(rows.restored(groups.codes, MISSING), groups.levels)


def _is_small(groups: Column, is_fitting: NDArray, is_test: NDArray, min_size: int | None) -> NDArray:
    """By group. The noise in a tiny group's rates would otherwise set the rates of everyone."""
    fitting, test = (
        np.bincount(groups.codes[rows], minlength=len(groups.levels)) for rows in (is_fitting, is_test)
    )
    if min_size is not None:
        require((fitting >= min_size).sum() > 1, f"Fewer than two groups have {min_size:,} fitting rows.")
        return fitting < min_size
    # A group that is common among the test rows alone is a fault of the split, which the rule refuses.
    is_small = (fitting < FEWEST_PEOPLE) & ((fitting > 0) | (test < FEWEST_PEOPLE))
    return is_small & ((fitting >= FEWEST_PEOPLE).sum() > 1)


def _weights(table: Predictions, column: str | None, in_use: NDArray) -> Floats | None:
    """A row that neither fits nor judges the rule needs no weight."""
    if column is None:
        return None
    values = table.attributes[column]
    if (is_spared := values.isna().to_numpy() & ~in_use).any():
        values = values if pd.api.types.is_numeric_dtype(values) else values.astype(object)
        values = values.mask(is_spared, 0)
    return as_weights(values, are_counts=False)


def _test_people(ids: pd.Series, is_fitting: NDArray, is_test: NDArray) -> NDArray:
    """Number the test rows' ids, none of which may have helped to fit the rule."""
    people, is_fitted = people_of(checked_ids(ids)), np.zeros(len(ids), bool)
    is_fitted[people[is_fitting]] = True
    if (is_shared := is_test & is_fitted[people]).any():
        examples = listing(ids[is_shared].unique(), 3)
        raise InputError(
            f"A test row has the id of a fitting row ({examples}) {in_rows(is_shared)}, which would flatter "
            "the rule. Put all of a person's rows in one split, as --test-share does. If these are "
            "different people, give them different ids."
        )
    return people[is_test]


def _config(table: Predictions, run: Run | None, options: PostprocessOptions) -> dict[str, Any]:
    reading = {"missing_groups": table.missing_groups, "positive_is": table.positive_is}
    if run is not None:
        return run.config | reading
    columns = {
        "label": table.label,
        "score": list(table.score_columns),
        "prediction": table.prediction_column,
    }
    others = ("threshold", "positive_class", "unlabelled", "test_share")
    return {"model": None} | reading | columns | {name: getattr(options, name) for name in others}


def _metadata(table: Predictions, run: Run | None) -> Metadata:
    versions = {name: version(name) for name in ("gnnfair", "numpy", "scipy")}
    if run is None:
        data = DataInfo(name=table.name, users=len(table))
        return Metadata(
            classes=table.classes,
            positive=table.positive,
            data=data,
            versions=versions,
            repaired_from=table.name,
        )
    metadata = replace(
        run.metadata, format=FORMAT, versions=versions, device=None, fused=None, repaired_from=table.name
    )
    if run.metadata.folds:  # only some of its test users judge the rule
        metadata = replace(metadata, folds=None, data=replace(metadata.data, test_users=None))
    return metadata
