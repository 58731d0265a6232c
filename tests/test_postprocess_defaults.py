"""What a repair does and says when nobody chooses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import gnnfair
from gnnfair import fairness

COLUMNS = {"label": "y", "score": "s", "sens_attr": "g"}


@pytest.fixture(scope="module")
def rare():
    """Calibrated scores of a class that one in ten has."""
    rng = np.random.default_rng(1)
    g = rng.choice([*"ab"], 20_000)
    s = expit(rng.normal(np.where(g == "a", -2.2, -3), 1.1))
    return pd.DataFrame({"id": range(len(g)), "g": g, "s": s, "y": (rng.random(len(g)) < s).astype(int)})


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ({}, {"threshold": 0.1}),
        ({"p": lambda rows: (rows.s >= 0.1).astype(int)}, {"prediction": "p"}),
        ({"s": lambda rows: logit(rows.s)}, {"threshold": logit(0.1)}),
        ({"s": lambda rows: expit(logit(rows.s) - logit(0.1))}, {}),  # as from training with class weights
        ({"s": lambda rows: 1 - rows.s}, {"threshold": 0.9, "positive_class": 0}),
    ],
)
def test_the_default_keeps_the_models_operating_point(rare, change, options):
    repair = gnnfair.postprocess(rare.assign(**change), **COLUMNS, **options)
    balanced = repair.figures.loc["balanced_accuracy"]
    assert balanced["expected"] > balanced["before"] - 0.03 > 0.65
    ratio = repair.rule.false_negative_cost
    assert (1 / ratio if "positive_class" in options else ratio) == pytest.approx(9, rel=0.25)


def test_a_stated_objective_and_an_even_threshold_are_kept(rare):
    for options in ({"threshold": 0.1, "objective": "accuracy"}, {}):
        rule = gnnfair.postprocess(rare, **COLUMNS, **options).rule
        assert (rule.objective, rule.false_negative_cost) == ("accuracy", 1)


@pytest.mark.parametrize(("is_balanced", "objective"), [(True, "balanced_accuracy"), (False, "accuracy")])
def test_a_runs_class_weights_set_the_objective(clicks, is_balanced, objective):
    run = gnnfair.train(clicks, model="mlp", epochs=3, train_ratio=0.6, weight_balanced=is_balanced)
    assert gnnfair.postprocess(run).rule.objective == objective


def test_the_rare_scores(shared):
    repair = gnnfair.postprocess(shared / "data/cases/rare_scores.csv", **COLUMNS, threshold=0.113)
    assert repair.figures.loc["balanced_accuracy", "after"] == pytest.approx(0.69, abs=0.03)


def test_the_key_comes_from_the_fitting_rows_and_stays_in_the_rule(rare, tmp_path):
    def key(rows):
        return fairness.RandomizedPostProcessor().fit(rows.s, rows.y, sensitive=rows.g).rule.seed

    assert key(rare) == key(rare[::-1]) != key(rare[1:]) > 2**32
    repair = gnnfair.postprocess(rare, **COLUMNS, threshold=0.1, out=tmp_path / "fair")
    holders = [
        f.name for f in repair.directory.iterdir() if str(repair.rule.rule.seed) in f.read_text("utf-8")
    ]
    assert holders == ["rule.json"]
    assert gnnfair.apply(repair.directory, rare).prediction.equals(repair.predictions.prediction)
    assert not gnnfair.apply(repair.directory, rare, seed=0).prediction.equals(repair.predictions.prediction)


def test_a_tiny_group_keeps_its_decisions_and_moves_nobody_elses(rare, tmp_path, notes):
    table = rare.assign(g=rare.g.mask(rare.index < 6, "c"))
    options = {**COLUMNS, "threshold": 0.1}
    repair = gnnfair.postprocess(table, **options, out=tmp_path / "fair")
    rows, without = repair.predictions, gnnfair.postprocess(table[6:], **options)
    assert rows.prediction[:6].tolist() == rows.original_prediction[:6].tolist()
    assert rows.prediction[6:].tolist() == without.predictions.prediction.tolist()
    assert "keep the model's decisions: c" in notes.text
    assert gnnfair.apply(repair.directory, table).prediction.equals(rows.prediction)
    assert gnnfair.load_run(repair.directory).report().html() == repair.report().html()


def test_the_advice_on_a_group_of_one_class_works(rare):
    table = rare.assign(g=rare.g.mask((rare.index < 40) & (rare.y == 0), "c"))
    with pytest.raises(gnnfair.InputError, match="--min-group-size") as refusal:
        gnnfair.postprocess(table, **COLUMNS)
    size = int(str(refusal.value).split()[-1].rstrip("."))
    assert gnnfair.postprocess(table, **COLUMNS, min_group_size=size).metrics["repair"]["small_groups"] == [
        "c"
    ]


def test_a_rule_on_bins_takes_raw_numbers_and_missing_values(rare):
    ages = pd.Series(np.where(rare.g == "a", 20, 40) + rare.index % 20).mask(rare.index < 50, -1)
    table = rare.assign(g=ages)
    with pytest.raises(gnnfair.InputError, match="--bin g="):
        gnnfair.postprocess(table[50:], **COLUMNS)
    repair = gnnfair.postprocess(table, **COLUMNS, threshold=0.1, bin="g=40", missing_values=-1)
    assert repair.rule.groups_ == ["<40", ">=40"]
    decided = gnnfair.apply(repair, table, missing_values=-1).prediction
    assert decided.equals(repair.predictions.prediction)
    assert decided.isna().sum() == 50


@pytest.mark.parametrize(
    ("positive_is", "words"), [("good", "a lose."), ("bad", "a gain."), (None, "a get 1 less often.")]
)
def test_the_summary_says_who_gained_and_who_lost(rare, positive_is, words):
    options = {"threshold": 0.1, "constraint": "statistical_parity", "positive_is": positive_is}
    repair = gnnfair.postprocess(rare, **COLUMNS, **options)
    opening = " ".join(one.plain for one in repair.report().findings[:4])
    rates = repair.evaluation.by_group.loc["a"]
    assert f"g = {words} Their selection rate goes from {rates.selection_rate_before:.1%}" in opening
    assert "narrows the statistical parity gap on the test rows" in opening
    assert "Balanced accuracy goes" in opening


def test_a_repair_that_widens_the_gap_says_so_first():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {"g": [*"ab"] * 2000, "split": np.repeat(["val", "test"], 2000), "s": rng.random(4000)}
    )
    table["y"] = (rng.random(4000) < table.s).astype(int)
    table.loc[(table.split == "val") & (table.g == "b"), "s"] *= 0.6
    repair = gnnfair.postprocess(table, **COLUMNS)
    assert repair.report().findings[0].plain.startswith("The repair widens the equalized odds gap")


def test_a_comparison_says_only_what_is_so_of_overlap(clicks):
    run = gnnfair.train(clicks, model="dt", train_ratio=0.4)
    labels = run.table.labels

    def with_errors(share):
        wrong = np.random.default_rng(0).random(600) < share
        table = replace(run.table, decisions=np.where(wrong, 1 - labels, labels))
        return gnnfair.Run.of(table, config=run.config, metadata=run.metadata)

    page = gnnfair.make_report(*map(with_errors, (0.1, 0.1, 0.13, 0.45)))
    (words,) = (one.plain for one in page.findings if one.plain.startswith("Most accurate: run 1, run 2,"))
    assert "lead over run 4 is beyond" in words
    assert "lead over run 3 may be chance" in words


def test_two_logits_count_by_their_difference_except_in_an_older_rule(rare):
    shift = np.random.default_rng(0).normal(size=len(rare))
    table = rare.assign(z0=shift, z1=shift + logit(rare.s) + 2)
    columns = {"label": "y", "score": ["z0", "z1"], "sens_attr": "g"}
    rates = gnnfair.audit(table, **columns)["g"].by_group.selection_rate
    assert rates.tolist() == (table.z1 >= table.z0).groupby(table.g).mean().tolist()
    repair = gnnfair.postprocess(table, **columns)
    assert gnnfair.apply(repair, table).prediction.equals(repair.predictions.prediction)
    rule, pair = repair.rule, {"y_score": [[0.1, 0.9], [0.9, 0.1]], "sensitive": ["a", "a"]}
    assert rule.probability(**pair).tolist() == rule.probability([0.8, -0.8], sensitive=["a", "a"]).tolist()
    older = type(rule).from_json(rule.to_json().replace('"format": 2', '"format": 1'))
    expected = rule.probability(table.z1, sensitive=table.g)
    assert (older.probability(table[["z0", "z1"]], sensitive=table.g) == expected).all()


def test_a_run_over_folds_is_repaired_and_scanned(clicks, tmp_path):
    run = gnnfair.train(clicks, model="dt", folds=3)
    assert gnnfair.scan(run, replicates=0).scanned_rows == 600
    repair = gnnfair.postprocess(run, test_share=0.5, out=tmp_path / "fair")
    assert repair.metrics["repair"]["fitting_rows"] + repair.metrics["test"]["size"] == 600
    assert gnnfair.audit(repair.directory).to_dict() == repair.metrics["fairness"]


def test_rows_that_repeat_a_person_do_not_narrow_the_intervals(rare):
    def widths(table):
        repair = gnnfair.postprocess(table, **COLUMNS, threshold=0.1)
        figures, (_, low, high) = (
            repair.figures.loc[["accuracy", "fpr_parity"]],
            repair.evaluation.accuracy_change,
        )
        return [*(figures.before_high - figures.before), high - low]

    assert widths(pd.concat([rare[:4000]] * 9)) == pytest.approx(widths(rare[:4000]), rel=0.15)


def test_a_rule_on_arrays_keeps_the_operating_point_of_its_threshold():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=8000)
    score = 1 / (1 + np.exp(2.5 + 0.6 * group - rng.normal(size=8000)))
    label = (rng.random(8000) < score).astype(int)
    rule = gnnfair.fairness.RandomizedPostProcessor().fit(score, label, sensitive=group, threshold=0.1)
    assert rule.rule.settings.false_negative_cost == pytest.approx(9)
    found = rule.probability(score, sensitive=group)[label == 1].mean()
    assert found == pytest.approx((score[label == 1] >= 0.1).mean(), abs=0.15)
    with pytest.raises(gnnfair.InputError, match="either it or them"):
        rule.set_params(false_negative_cost=2).fit(score, label, sensitive=group, threshold=0.1)
