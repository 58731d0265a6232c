"""Findings: whom they name, what they allow for, and how often they are wrong."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sklearn

from benchmarks import findings as simulation
from gnnfair import InputError
from gnnfair.fairness import Finding, audit, estimates
from gnnfair.fairness import conditional_demographic_parity as cdp
from gnnfair.fairness.counts import Counts
from gnnfair.fairness.estimates import strict_proportion
from gnnfair.fairness.findings import joint_critical_value
from gnnfair.fairness.impact import impact_columns
from gnnfair.fairness.metrics import RESTATEMENTS, metrics_of
from gnnfair.fairness.performance import performance
from gnnfair.fairness.rates import Rate
from gnnfair.report.audits import impact_section
from gnnfair.report.findings import of_audits

PARITY = "statistical_parity"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def selected(**groups):
    """Take each group's (selected, size)."""
    decisions = np.concatenate([np.arange(size) < hits for hits, size in groups.values()]) * 1
    return {"y_pred": decisions, "sensitive": np.repeat(list(groups), [size for _, size in groups.values()])}


def confused(**tables):
    """Take each group's counts by [label, prediction]."""
    counts = np.array(list(tables.values()))
    groups, labels, predictions = np.repeat(np.indices(counts.shape).reshape(3, -1), counts.ravel(), axis=1)
    return {"y_true": labels, "y_pred": predictions, "sensitive": np.array(list(tables))[groups]}


def said(result, conditional=None):
    return " ".join(one.plain for one in of_audits({"g": result}, conditional and {"g": conditional}))


@pytest.mark.parametrize("third", [(0, 1), (2, 12)], ids=["tiny", "small and lowest"])
def test_a_finding_has_its_own_pair_and_interval(third):
    gap = audit(**selected(a=(600, 1000), b=(400, 1000), c=third), positive_is="good")[PARITY]
    found = gap.finding
    assert (found.group, found.against, found.of_class, gap.worse_off) == ("b", "a", 1, "b")
    assert (found.gap, found.value, found.against_value) == pytest.approx((0.2, 0.4, 0.6))
    margin = stats.norm.isf(0.05 / (2 if third[1] == 1 else 6)) * np.sqrt(0.48 / 1000)
    assert found.interval == pytest.approx((0.2 - margin, 0.2 + margin), abs=2e-3)
    assert Finding.from_dict(json.loads(json.dumps(gap.to_dict()))["finding"]) == found


def test_one_person_decides_no_class():
    rows = confused(a=[[40, 60, 0], [50, 50, 0], [0, 0, 50]], b=[[80, 20, 0], [50, 50, 0], [1, 0, 0]])
    gap = audit(**rows)["equal_opportunity"]
    assert (gap.finding.group, gap.finding.of_class, gap.finding.is_harm) == ("a", 0, True)
    assert (gap.gap, gap.of_class, gap.small) == (pytest.approx(0.4), 0, [("b", 2)])


def test_a_tiny_group_is_shown_and_changes_no_gap():
    tables = {"f": [[400, 100], [150, 350]], "m": [[390, 110], [140, 360]]}
    clean, stray = audit(**confused(**tables)), audit(**confused(**tables, **{"m.": [[0, 0], [0, 1]]}))
    for name, gap in clean.gaps.items():
        assert (stray[name].gap, *stray[name].interval) == pytest.approx((gap.gap, *gap.interval))
    assert (stray.small_groups, stray[PARITY].by_group["m."], stray.findings) == (["m."], 1, [])
    assert stray["fpr_parity"].empty == [("m.", 1)]
    assert "Fewer than 10 people have g = m." in said(stray)


def test_tiny_groups_alone_have_a_gap_and_no_finding():
    result = audit(**selected(a=(900, 1000), b=(0, 9)))
    assert (result[PARITY].gap, result[PARITY].is_thin, result.findings) == (0.9, True, [])
    assert "too few people to compare" in said(result)
    assert audit(**selected(a=(900, 1000), b=(0, 10))).findings


def test_an_empty_cell_is_named_and_the_others_are_compared():
    full = [[60, 20, 20], [20, 60, 20], [20, 20, 60]]
    result = audit(**confused(a=full, b=[[30, 50, 20], [20, 60, 20], [0, 0, 0]]))
    assert not any(gap.reason for gap in result.gaps.values())
    for name in ("equal_opportunity", "overall_accuracy_equality"):
        assert (result[name].gap, result[name].empty) == (pytest.approx(0.3), [("b", 2)])
    assert result.to_dict()["equalized_odds"]["empty"] == [{"group": "b", "class": 2}]


@pytest.mark.parametrize("others", [{}, {"b": (40, 100)}])
def test_a_group_without_rows_is_recorded(others):
    result = audit(**selected(a=(50, 100), **others), groups=["a", "z"])
    assert (result.absent_groups, result.by_group["size"]["z"]) == (["z"], 0)
    assert result[PARITY].reason == (None if others else "group z has no row")
    assert "Nobody here has g = z" in said(result)


@pytest.mark.parametrize("positive_is", [None, "good", "bad"])
def test_one_rule_says_who_is_worse_off(positive_is, rng):
    """Group b must clear a higher bar."""
    merit, groups = rng.normal(size=8000), rng.choice(["a", "b"], 8000)
    scores = stats.norm.cdf(merit + rng.normal(size=8000) - 0.8 * (groups == "b"))
    result = audit(merit > 0, y_score=scores, sensitive=groups, positive_is=positive_is)
    hurt = "a" if positive_is == "bad" else "b"
    assert {gap.worse_off for gap in result.gaps.values()} == {None, positive_is and hurt}
    assert {one.group for one in result.findings if "accuracy" not in one.metric} == {hurt}
    assert not result["predictive_parity"].finding.is_harm
    assert ("worse off" in said(result)) == bool(positive_is)


def test_findings_come_in_order_of_harm_over_all_attributes():
    mild, grave = audit(**selected(a=(600, 1000), b=(500, 1000))), audit(**selected(x=(10, 100), y=(70, 100)))
    first, second = of_audits({"mild": mild, "grave": grave})
    assert ("grave = x" in first.plain, "mild = b" in second.plain) == (True, True)


def test_a_finding_names_each_column_of_an_intersection():
    rows = selected(f=(10, 100), m=(70, 100))
    sensitive = {"sex": rows["sensitive"], "age": np.repeat([50, 20], 100)}
    first = audit(None, rows["y_pred"], sensitive=sensitive, bins="age=40").report().findings[0].plain
    assert first.startswith("People with sex = f and age >= 40 have a lower selection rate")


def test_no_finding_says_what_could_have_been_missed():
    result = audit(**selected(a=(26, 50), b=(25, 50)))
    assert f"up to {100 * result[PARITY].interval[1]:.1f} points could have been missed" in said(result)


def test_more_audits_ask_for_more_evidence():
    rows = selected(a=(560, 1000), b=(500, 1000))
    assert (bool(audit(**rows).findings), bool(audit(**rows, n_audits=20).findings)) == (True, False)
    outcome, columns = in_strata(u={"f": (560, 1000), "m": (500, 1000)})
    assert [bool(cdp(outcome, **columns, n_audits=n).finding) for n in (1, 20)] == [True, False]


def test_a_small_groups_limit_is_close_to_the_exact_one():
    found = audit(**selected(a=(10, 30), b=(20_000, 1_000_000)), n_audits=100)[PARITY].finding
    assert found.interval[0] == pytest.approx(stats.beta.ppf(0.025 / 100, 10, 21) - 0.02, abs=0.005)


def test_an_own_metric_is_not_certain_where_a_groups_rows_all_agree():
    result = audit(**selected(a=(0, 12), b=(100, 1000)), metrics={"share": lambda _, y_pred: y_pred.mean()})
    assert result["share"].interval[0] == 0


def in_strata(**strata):
    parts = [pd.DataFrame(selected(**groups)).assign(x=name) for name, groups in strata.items()]
    rows = pd.concat(parts, ignore_index=True)
    return rows.y_pred, {"sensitive": rows.sensitive, "given": rows.x}


@pytest.mark.parametrize("size", [100, 10_000], ids=["wholly", "all but a few points"])
def test_strata_that_cancel_are_a_finding(size):
    shares = {"u": {"f": 0.8, "m": 0.4}, "v": {"f": 0.2, "m": 0.55}}
    outcome, columns = in_strata(
        **{x: {g: (round(r * size), size) for g, r in one.items()} for x, one in shares.items()}
    )
    result = cdp(outcome, **columns)
    assert (result.finding.group, result.finding.within) == ("m", {"x": "u"})
    assert (result.gap, result.largest_gap) == pytest.approx((0.025, 0.4))
    assert said(audit(None, outcome, sensitive=columns["sensitive"]), result).startswith(
        "Where x = u, people"
    )


def test_strata_that_agree_have_one_finding_which_a_tiny_group_does_not_block():
    outcome, columns = in_strata(
        u={"f": (80, 100), "m": (40, 100)}, v={"f": (50, 100), "m": (30, 100), "z": (0, 1)}
    )
    result = cdp(outcome, **columns)
    assert (result.finding.within, result.finding.given, result.small_groups) == ({}, ("x",), ["z"])
    assert result.largest_gap == result.gap == pytest.approx(0.3)


def test_each_part_is_audited_under_one_correction():
    outcome, columns = in_strata(
        u={"f": (80, 100), "m": (40, 100)}, v={"f": (50, 100), "m": (50, 100)}, w={"f": (5, 20)}
    )
    groups = columns["sensitive"].mask(outcome.index == 0)
    result = audit(None, outcome, sensitive=groups, by=columns["given"], missing_groups="drop")
    found, rows = result.by["u"][PARITY].finding, slice(1, 200)
    alone = audit(None, outcome[rows], sensitive=groups[rows], n_audits=6)[PARITY].finding
    assert (found.within, found.interval) == ({"x": "u"}, alone.interval)
    assert (result.findings[0], result.by["v"].findings, result.by["w"].absent_groups) == (found, [], ["m"])
    assert [part.unknown_rows for part in result.by.values()] == [1, 0, 0]
    assert result.to_dict()[PARITY]["by"]["u"]["finding"]["within"] == {"x": "u"}
    assert result.impact_table().query("group == '(unknown)'")["count"].tolist() == [1, 1, 0, 0]


def test_copies_of_a_person_count_once(rng):
    y, p, groups, strata = rng.integers(2, size=(4, 300))
    scores, people = rng.random(300), np.repeat(np.arange(300), 10)
    once = audit(y, p, y_score=scores, sensitive=groups)
    often = audit(y[people], p[people], y_score=scores[people], sensitive=groups[people], cluster=people)
    for name in set(once.gaps) - {"treatment_equality", "treatment_equality_min"}:
        assert often[name].interval == pytest.approx(once[name].interval, abs=0.01), name
    within = cdp(p[people], sensitive=groups[people], given=strata[people], cluster=people)
    assert within.interval == pytest.approx(cdp(p, sensitive=groups, given=strata).interval, abs=0.01)


def test_forty_people_make_no_finding_however_many_rows_they_have():
    rows = {name: np.repeat(values, 10) for name, values in selected(a=(12, 20), b=(8, 20)).items()}
    assert audit(**rows).findings
    assert not audit(**rows, cluster=np.arange(400) // 10).findings


def test_rivals_for_one_vacancy_have_the_interval_of_one_coin_toss_each():
    first_wins = np.arange(2000) < 1100
    rivals, vacancy = np.divmod(np.arange(4000), 2000)
    gap = audit(None, np.r_[first_wins, ~first_wins], sensitive=rivals, cluster=vacancy)[PARITY]
    share = stats.binomtest(1100, 2000).proportion_ci()
    assert gap.interval == pytest.approx(2 * np.array(share) - 1, abs=1e-3)


def test_clusters_get_the_sandwich_variance(rng):
    people = np.repeat(np.arange(4000), rng.integers(1, 9, 4000))
    hits = rng.random(len(people)) < rng.beta(1, 2, 4000)[people]
    rate = audit(None, hits, sensitive=people % 2, cluster=people).rates["selection_rate"]
    mine = pd.Series(hits)[people % 2 == 0]
    variance = ((mine - mine.mean()).groupby(people[people % 2 == 0]).sum() ** 2).sum() / len(mine) ** 2
    assert rate.size[0, 0] == pytest.approx(mine.var(ddof=0) / variance, rel=0.01)


@pytest.mark.parametrize("positive_is", [None, "bad"])
def test_impact_ratios_are_against_the_most_selected_group_that_is_not_tiny(positive_is):
    rows = selected(a=(500, 1000), b=(300, 1000), c=(400, 1000), d=(1, 1), Unknown=(3, 7))
    rows["y_pred"] = rows["y_pred"] ^ bool(positive_is)
    result = audit(**rows, missing_values=["unknown"], positive_is=positive_is)
    table = result.impact
    assert table["impact_ratio"].tolist() == pytest.approx([1, 0.6, 0.8, 2])
    assert table["below_four_fifths"].tolist() == [False, True, False, False]
    assert (table["count"].tolist(), table["small"].sum(), result.unknown_rows) == ([1000] * 3 + [1], 1, 7)
    textbook = stats.contingency.relative_risk(300, 1000, 500, 1000).confidence_interval()
    assert table.loc["b", ["low", "high"]].tolist() == pytest.approx(textbook, abs=0.02)


@pytest.mark.parametrize("rates", [[0.3, 0.5], [0.4, 0.5, 0.5, 0.5, 0.5], [0.3, 0.5, 0.48, 0.48, 0.48]])
def test_an_impact_ratios_interval_covers_the_ratio_to_the_truly_most_selected(rates, rng):
    sizes = np.broadcast_to([2000, 200, 200, 200, 200][: len(rates)], (600, len(rates)))
    drawn = (Rate("", [1], hits[None], sizes[:1], sizes[:1], "") for hits in rng.binomial(sizes, rates))
    limits = np.array([(one["low"][0, 0], one["high"][0, 0]) for one in map(impact_columns, drawn)])
    truth = rates[0] / max(rates)
    assert np.mean((limits[:, 0] <= truth) & (truth <= limits[:, 1])) > 0.93


@pytest.mark.parametrize(
    ("options", "outcomes"),
    [
        ({}, ["denied", "approved"]),
        ({"positive_is": "bad"}, ["approved"]),
        ({"positive_class": "approved"}, ["approved"]),
    ],
)
def test_the_ratio_of_denials_does_not_hide_that_of_approvals(options, outcomes):
    rows = selected(m=(100, 500), f=(25, 500))
    result = audit(
        None, np.where(rows["y_pred"], "approved", "denied"), sensitive=rows["sensitive"], **options
    )
    tables = "".join(map(str, impact_section({"sex": result}).blocks))
    assert re.findall(r"for getting (\w+)", tables) == outcomes
    assert "'0.250'" in tables
    assert result.impact_table()["outcome"].unique().tolist() == outcomes
    assert result.impact_table().query("outcome == 'approved'")["impact_ratio"].min() == pytest.approx(0.25)


@pytest.mark.parametrize("bins", [{"age": 40}, {"age": [40]}, "age=40", ["Age=40"]])
def test_a_quantity_needs_bins(bins, rng):
    age = pd.Series(rng.integers(18, 80, 1500), name="age")
    hired = rng.random(1500) < np.where(age < 40, 0.5, 0.3)
    found = audit(None, hired, sensitive=age, bins=bins)[PARITY].finding
    assert (found.group, found.gap) == (
        ">=40",
        pytest.approx(hired[age < 40].mean() - hired[age >= 40].mean()),
    )
    for quantity in (age, age - 18, age.to_numpy() / 7):
        with pytest.raises(InputError, match="looks like a quantity"):
            audit(None, hired, sensitive=quantity)
    for codes in (age.astype("category"), (age - 18).rename("region")):
        assert len(audit(None, hired, sensitive=codes).groups) == 62


def test_values_that_mean_missing_go_before_the_bins():
    result = audit(
        None, [1, 0, 1, 0, 1], sensitive=[20, 50, -1, "?", 30], bins={"age": 40}, missing_values=["-1", "?"]
    )
    assert (result[PARITY].by_group, result.dropped_rows) == ({"<40": 1, ">=40": 0}, 2)
    kept = audit(None, [1, 0, 1], sensitive=["a", "b", "?"], missing_values="?", missing_groups="keep")
    assert (kept.groups[-1], kept.unknown_rows, kept.dropped_rows) == ("(missing)", 1, 0)


@pytest.mark.parametrize("kind", ["plain", "weights", "counts", "clusters"])
def test_an_own_metric_agrees_with_the_built_in_one(kind, rng):
    rows, weights = confused(a=[[300, 100], [100, 300]], b=[[300, 100], [200, 200]]), rng.integers(1, 5, 1600)
    rows |= {
        "plain": {},
        "weights": {"sample_weight": weights},
        "counts": {"sample_weight": weights, "weights_are_counts": True},
        "clusters": {"cluster": np.arange(1600) // 4},
    }[kind]

    def recall(y_true, y_pred, sample_weight=None):
        return np.average(y_pred, weights=y_true * (1 if sample_weight is None else sample_weight))

    result = audit(**rows, metrics=[recall])
    own, built_in = result["recall"], result["equal_opportunity"]
    assert own.by_group == pytest.approx(built_in.by_group)
    assert np.ptp(own.interval) == pytest.approx(np.ptp(built_in.interval), rel=0.15)
    assert (own.finding.group, own.worse_off) == ("b", None)
    assert result.by_group["recall"].to_dict() == own.by_group
    assert (
        audit(**rows, metrics=[recall])["recall"] == own != audit(**rows, metrics=[recall], seed=1)["recall"]
    )


def test_own_metrics_get_scores_by_name_and_block_nothing(rng, monkeypatch):
    monkeypatch.setattr("gnnfair.fairness.own_metrics.DRAWS", 10)
    y, scores = np.r_[rng.choice(["no", "yes"], 190), ["no"] * 10], rng.random(200)
    metrics = {"area": sklearn.roc_auc_score, "matrix": sklearn.confusion_matrix}
    result = audit(y, y_score=scores, sensitive=np.arange(200) // 95, metrics=metrics)
    assert (result["area"].gap, result["area"].empty) == (
        pytest.approx(result["auc_parity"].gap),
        [(2, None)],
    )
    assert "no single number" in result["matrix"].reason
    json.dumps(result.to_dict(), allow_nan=False)
    assert "matrix" in result.report().html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": [lambda y_true, y_pred: 0]}, "name of its own"),
        ({"metrics": ["f1"]}, "takes functions"),
        ({"metrics": {PARITY: sklearn.f1_score}}, "built-in"),
        ({"metrics": [sklearn.roc_auc_score]}, "needs scores"),
        ({"metrics": {"one": lambda y_true, y_pred: 0}, "sample_weight": [1] * 4}, "must take sample_weight"),
        ({"metrics": {"one": lambda y_true: 0}}, "The metric one failed"),
        ({"cluster": [1, None, 2, 2]}, "cluster is missing"),
        ({"by": [1, 2]}, "differ in length"),
        ({"bins": {"g": 3}}, "must be numbers"),
        ({"n_audits": 0}, "n_audits"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        audit([1, 0, 1, 0], [1, 1, 0, 0], sensitive=list("aabb"), **options)


def test_an_absent_class_leaves_balanced_accuracy_and_f1_undefined():
    result = performance(np.zeros(9, int), np.zeros(9, int), np.full((9, 2), 0.5))
    assert [result[name] for name in ("accuracy", "balanced_accuracy", "macro_f1")] == [1, None, None]


@pytest.mark.parametrize("size", [10, 30, 1000, 10**6])
@pytest.mark.parametrize("z", [2, 3.5, 6])
def test_strict_limits_keep_their_risk_far_out_in_the_tail(size, z):
    hits = np.unique(np.r_[1:11, np.linspace(1, size, 30).round()])
    low, risk = strict_proportion(hits / size, size, z).low, stats.norm.sf(z)
    assert stats.binom.sf(hits - 1, size, low).max() < 1.5 * risk
    assert (hits / size - low < 1.15 * (hits / size - stats.beta.ppf(risk, hits, size - hits + 1))).all()


@pytest.mark.parametrize("table", [simulation.USUAL, simulation.RARE])
def test_the_joint_bound_lies_between_the_true_one_and_bonferronis(table, rng):
    drawn = rng.multinomial(10**7, table.ravel(), (20_000, 2))
    each = metrics_of(Counts.of(drawn.reshape(-1, 2, 2, 2), [0, 1]), [1])
    gaps = np.array(
        [np.diff(one.forms[0][0].value).ravel() for n, one in each.items() if n not in RESTATEMENTS]
    )
    true = np.quantile(np.abs(gaps / gaps.std(axis=1, keepdims=True)).max(axis=0), 0.95)
    counts = Counts.of(drawn[0].reshape(2, 2, 2), [0, 1])
    z = joint_critical_value(metrics_of(counts, [1]), counts.only([1]), 2, 0.05)
    assert true - 0.02 < z < min(true + 0.08, stats.norm.isf(0.025 / len(gaps)) - 0.1)


def test_many_groups_have_the_finding_of_all_their_pairs(rng, monkeypatch):
    groups = np.repeat(np.arange(80), rng.integers(1, 300, 80))
    y, p = rng.random((2, len(groups))) < rng.uniform(0.2, 0.8, 80)[groups]
    pruned = audit(y, p, sensitive=groups)
    monkeypatch.setattr(estimates, "_ALL_PAIRS_UP_TO", 80)
    assert pruned.findings
    assert pruned.to_dict() == audit(y, p, sensitive=groups).to_dict()


@pytest.mark.parametrize(
    "name",
    [
        "2 groups of 1,000",
        "7 groups, of 1 to 20,000",
        "A class of 2%, groups of 1 to 20,000",
        "6 classes of 50% to 1%, groups of 1 to 20,000",
        "3 attributes and their intersections",
        "40 people, with 10 equal rows each",
        "500 vacancies, as clusters",
    ],
)
def test_a_fair_model_is_seldom_accused(name, rng):
    """The bound is 5% plus what 120 trials add by chance."""
    assert simulation.accused(simulation.FAIR[name], 120, rng) <= 0.09


def test_scores_that_are_too_high_for_everyone_accuse_no_small_group(rng):
    found = [one.metric for _ in range(150) for one in simulation.scored(rng, [50, 500], base=-1.64)]
    assert found.count("calibration_parity") <= 2


def test_a_gap_of_ten_points_is_found(rng):
    assert simulation.found(simulation.GAP_OF_TEN["With scores too"], 80, rng) >= 0.9


def test_the_group_that_is_named_is_worse_off(rng):
    trial = simulation.GROUP_0_LOSES["A group of 500, beside groups of 1 to 20,000"]
    n_findings, share = simulation.rightly_named(trial, 60, rng)
    assert n_findings > 60
    assert share >= 0.95


def test_the_cases_of_the_shared_files(shared):
    def read(name):
        return pd.read_csv(shared / f"data/cases/{name}.csv")

    rows = read("one_person_class")
    first = audit(rows.y, rows.p, sensitive=rows.g).findings[0]
    assert (first.group, first.of_class) == ("a", 0)
    rows = read("people_x10")
    assert not audit(None, rows.p, sensitive=rows.g, cluster=rows.id).findings
    rows = read("age")
    found = audit(None, rows.p, sensitive=rows.age, bins={"age": 40})[PARITY].finding
    assert found.gap == pytest.approx(0.14, abs=0.01)
