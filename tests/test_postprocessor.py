"""`fairness.RandomizedPostProcessor` against known answers, a plain programme, brute force and fairlearn."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import OptimizeResult, linprog
from scipy.spatial import ConvexHull
from sklearn.base import clone
from sklearn.metrics import roc_curve

from benchmarks import postprocessing_jobs
from gnnfair import InputError, fairness
from gnnfair.fairness import RandomizedPostProcessor
from gnnfair.fairness.postprocessing import programme
from gnnfair.fairness.postprocessing.roc import Roc
from gnnfair.fairness.postprocessing.rows import Labelled

STORED = Path(__file__).parent / "stored/rule-format-1"
CONSTRAINTS = [
    "equalized_odds",
    "equal_opportunity",
    "statistical_parity",
    "fpr_parity",
    "overall_accuracy_equality",
]


def sample(seed, rows=120, groups=3):
    """Some groups' scores rank badly or backwards, and odd seeds have many ties."""
    rng = np.random.default_rng(seed)
    g, y = np.arange(rows) % groups, (rng.random(rows) < 0.45).astype(int)
    y[: 2 * groups] = np.arange(2 * groups) // groups
    s = rng.normal(size=rows) + y * rng.uniform(-0.3, 2.5, groups)[g] + g / 3
    return s.round(0 if seed % 2 else 6), y, g


def several_classes(seed, rows=900, classes=3):
    rng = np.random.default_rng(seed)
    g = rng.integers(2, size=rows)
    s = np.exp(1.5 * rng.normal(size=(rows, classes)) + np.outer(g, np.arange(classes)) / 2)
    s /= s.sum(axis=1, keepdims=True)
    return s, (rng.random((rows, 1)) > s.cumsum(axis=1)).sum(axis=1), g


def rate_weights(constraint, y, g, w):
    """Return [rate, group, row]: what accepting a row adds to a rate."""
    member = (g == np.unique(g)[:, None]) * w
    tpr, fpr, selected = (
        part / part.sum(axis=1, keepdims=True) for part in (member * y, member * (1 - y), member)
    )
    return np.array(
        dict(zip(CONSTRAINTS, ([tpr, fpr], [tpr], [selected], [fpr], [tpr - fpr]), strict=True))[constraint]
    )


def plain_optimum(cells, gains, rates, tolerance, rising=()):
    """A probability for each cell, and an inequality for each pair of groups."""
    onehot = np.eye(cells.max() + 1)[cells]
    pairs = [(a - b) @ onehot for rate in rates for a, b in itertools.permutations(rate, 2)]
    order = [onehot[low] - onehot[high] for low, high in rising]
    return -linprog(
        -gains @ onehot, pairs + order, [tolerance] * len(pairs) + [0] * len(order), bounds=(0, 1)
    ).fun


@pytest.mark.parametrize(
    ("data", "bins", "accuracy", "tpr", "fpr"),
    [
        ("compas", 4, 0.63700971, 0.501534, 0.242661),
        ("compas", 6, 0.63700971, 0.501534, 0.242661),
        ("compas", 20, 0.65568527, 0.493865, 0.200587),
        ("adult", 4, 0.81646476, 0.714553, 0.151207),
        ("adult", 6, 0.83467141, 0.542049, 0.072503),
        ("adult", 20, 0.83678456, 0.503652, 0.057540),
    ],
)
def test_known_optima(shared, data, bins, accuracy, tpr, fpr):
    table = pd.read_csv(shared / f"data/tables/{data}_lp.csv").query("split == 'train'")
    rule = RandomizedPostProcessor(constraint="equalized_odds", bins=bins, tolerance=0)
    chance = rule.fit(table.score, table.y, sensitive=table.group).probability(
        table.score, sensitive=table.group
    )
    assert np.where(table.y, chance, 1 - chance).mean() == pytest.approx(accuracy, abs=1e-8)
    rates = table.assign(chance=chance).groupby(["group", "y"]).chance.mean().unstack().to_numpy()
    assert rates == pytest.approx(np.array([[fpr, tpr]] * 2), abs=1e-6)
    assert np.ptp(rates, axis=0).max() < 1e-12


@pytest.mark.parametrize(("data", "fairlearns"), [("compas", 0.650393), ("adult", 0.836784)])
def test_thresholds_reach_fairlearns_known_accuracy(shared, data, fairlearns):
    table = pd.read_csv(shared / f"data/tables/{data}_lp.csv").query("split == 'train'")
    assert RandomizedPostProcessor().fit(table.score, table.y, sensitive=table.group).accuracy_ >= fairlearns


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("bins", [None, 5])
def test_a_plain_programme_does_no_better(constraint, bins):
    for seed in range(12):
        (s, y, g), rng = sample(seed, groups=2 + seed % 3), np.random.default_rng(seed)
        w, tolerance = rng.lognormal(size=len(s)) if seed % 3 else None, [0, 0, 0.03, 0.2][seed % 4]
        cost, objective = [1, 2.5][seed // 6], ["accuracy", "balanced_accuracy"][seed % 5 == 0]
        rule = RandomizedPostProcessor(
            constraint, tolerance=tolerance, bins=bins, objective=objective, false_negative_cost=cost
        )
        chance = rule.fit(s, y, sensitive=g, sample_weight=w).probability(s, sensitive=g)

        w = np.ones(len(s)) if w is None else w
        gains = w * np.where(y, cost, -1) / (np.bincount(y, w)[y] if objective != "accuracy" else w.sum())
        level = np.digitize(s, np.quantile(s, np.arange(1, bins) / bins)) if bins else s
        cells, order = (
            np.unique(np.column_stack([g, level]), axis=0, return_inverse=True)[1].ravel(),
            np.lexsort([s, g]),
        )
        rising = [] if bins else [(low, high) for low, high in itertools.pairwise(order) if g[low] == g[high]]
        rates = rate_weights(constraint, y, g, w)
        assert gains @ chance == pytest.approx(
            plain_optimum(cells, gains, rates, tolerance, rising), abs=1e-8
        )
        assert np.ptp(rates @ chance, axis=1).max() == pytest.approx(rule.gap_, abs=1e-9)
        assert rule.gap_ <= tolerance + 1e-9
        assert rule.accuracy_ == pytest.approx(np.average(np.where(y, chance, 1 - chance), weights=w))
        assert all(chance[low] <= chance[high] for low, high in rising)
        assert bins or max(len(cuts) for cuts, _ in rule.rule.decider.by_group) <= 3


@pytest.mark.parametrize("seed", range(6))
def test_the_hull_of_many_rows_is_qhulls(seed):
    s, y, g = sample(seed, rows=20_000, groups=2)
    s, w = s + np.random.default_rng(seed).integers(9, size=len(s)) / 9, None
    if seed > 2:
        w = np.random.default_rng(seed).lognormal(0, 2, len(s))
    for group, curve in enumerate(Roc.by_group(Labelled.of(s, y, g, w, None, (), "error"))):
        fpr, tpr, _ = roc_curve(
            y[g == group], s[g == group], sample_weight=None if w is None else w[g == group]
        )
        false, true = curve.points(curve.hull)
        area = ConvexHull(np.column_stack([[*fpr, 1], [*tpr, 0]])).volume
        assert np.trapezoid(true / true[-1], false / false[-1]) == pytest.approx(area, abs=1e-12)


def test_fairlearn_is_no_more_accurate():
    table = postprocessing_jobs.scored(3000, 3)
    decide = postprocessing_jobs.fairlearn(table)
    theirs = np.mean([decide(table, seed) == table.label for seed in range(10)])
    ours = RandomizedPostProcessor().fit(table.score, table.label, sensitive=table.group).accuracy_
    assert ours == pytest.approx(theirs, abs=0.004)


def test_bins_fall_only_where_the_optimum_needs_it():
    rising_optima = 0
    for seed in range(0, 40, 2):
        s, y, g = sample(seed, rows=600, groups=2)
        rule = RandomizedPostProcessor(bins=5).fit(s, y, sensitive=g)
        cells = 5 * g + np.digitize(s, np.quantile(s, [0.2, 0.4, 0.6, 0.8]))
        rising = [pair for pair in itertools.pairwise(np.lexsort([s, g])) if g[pair[0]] == g[pair[1]]]
        rising = [(low, high) for low, high in rising if cells[low] != cells[high]]
        gains, rates = 2 * y - 1, rate_weights("equalized_odds", y, g, 1)
        can_rise = (
            plain_optimum(cells, gains, rates, 0, rising) > plain_optimum(cells, gains, rates, 0) - 1e-7
        )
        assert all((np.diff(chances) > 0).all() for _, chances in rule.rule.decider.by_group) == can_rise
        rising_optima += can_rise
    assert 0 < rising_optima < 20


def test_an_empty_bin_follows_its_neighbour():
    s, y = np.arange(40.0), np.tile(np.arange(20) >= 10, 2)
    rule = RandomizedPostProcessor(bins=4).fit(s, y, sensitive=s >= 20)
    assert rule.probability([35, 0], sensitive=[False, True]).tolist() == [1, 0]


@pytest.mark.parametrize("bins", [None, 6])
def test_the_order_of_the_rows_changes_nothing(bins):
    s, y, g = sample(3)
    rules = [
        RandomizedPostProcessor(bins=bins).fit(s[::step], y[::step], sensitive=g[::step]) for step in (1, -1)
    ]
    assert rules[0].to_json() == rules[1].to_json()


def test_weights_are_repeats_at_any_scale():
    s, y, g = sample(2)
    w = np.append(np.ones(6, int), np.random.default_rng(0).integers(4, size=len(s) - 6))
    repeated = RandomizedPostProcessor().fit(s.repeat(w), y.repeat(w), sensitive=g.repeat(w))
    for scale in (1e-12, 1, 1e12):
        weighted = RandomizedPostProcessor().fit(s, y, sensitive=g, sample_weight=w * scale)
        assert weighted.probability(s, sensitive=g) == pytest.approx(repeated.probability(s, sensitive=g))


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_single_thresholds_are_certain_and_near_the_mixed_rule(constraint):
    table = postprocessing_jobs.scored(6000, 2)
    s, y, g = table.score, table.label, table.group
    for tolerance in (0, 0.1, 1):
        mixed, single = (
            RandomizedPostProcessor(constraint, tolerance=tolerance, deterministic=flag).fit(
                s, y, sensitive=g
            )
            for flag in (False, True)
        )
        assert set(single.probability(s, sensitive=g)) == {0, 1}
        gap = fairness.audit(y, single.predict(s, sensitive=g), sensitive=g)[constraint].gap
        assert gap == pytest.approx(single.gap_)
        assert gap <= (tolerance or (0.08 if constraint == "equalized_odds" else 0.002)) + 1e-9
        assert single.accuracy_ > mixed.accuracy_ - 0.02


def test_without_a_constraint_each_group_gets_its_best_threshold():
    s, y, g = sample(4)
    best = sum(max(((s >= t) == y)[g == one].sum() for t in [*s, np.inf]) for one in range(3)) / len(s)
    for flag in (False, True):
        rule = RandomizedPostProcessor(tolerance=1, deterministic=flag).fit(s, y, sensitive=g)
        assert rule.accuracy_ == pytest.approx(best)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_several_classes_get_equal_rates(constraint):
    s, y, g = several_classes(0)
    rule = RandomizedPostProcessor(constraint).fit(s, y, sensitive=g)
    chances = rule.probability(s, sensitive=g)
    # Each row as three, weighted by the chance of each decision.
    audit = fairness.audit(
        y.repeat(3), np.tile(range(3), len(y)), sensitive=g.repeat(3), sample_weight=chances.ravel()
    )
    assert audit[constraint].gap < 1e-9
    assert rule.accuracy_ == pytest.approx(chances[np.arange(len(y)), y].mean())
    raised = rule.probability(s * [1, 0.7, 0.7], sensitive=g)
    assert (raised[:, 0] >= chances[:, 0] - 1e-12).all()
    drawn = np.mean([np.eye(3)[rule.predict(s, sensitive=g, seed=seed)] for seed in range(200)], axis=0)
    assert np.abs(drawn - chances).max() < 0.17
    assert (drawn[chances == 0] == 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_several_classes_do_as_well_as_a_grid_of_offsets(seed):
    s, y, g = several_classes(seed)
    grid = np.array([[0, *pair] for pair in itertools.product(np.linspace(-2, 2, 21), repeat=2)])
    decided = (np.log(s) + grid[:, None]).argmax(axis=2)
    right = np.concatenate([(decided == y)[:, g == one].sum(axis=1) for one in (0, 1)]) / len(y)
    rates = np.vstack([np.eye(3)[decided[:, g == one]].mean(axis=1) * (1 - 2 * one) for one in (0, 1)])
    best = -linprog(
        -right, A_eq=np.vstack([rates.T, np.eye(2).repeat(len(grid), 1)]), b_eq=[0, 0, 0, 1, 1]
    ).fun
    assert RandomizedPostProcessor("statistical_parity").fit(s, y, sensitive=g).accuracy_ > best - 0.004


def test_the_tolerance_buys_accuracy():
    for tolerance, accuracy in ((0, 1 / 2), (1, 3 / 4)):
        rule = RandomizedPostProcessor(tolerance=tolerance).fit(
            [0.9, 0.1, 0.5, 0.5], [1, 0, 1, 0], sensitive=list("aabb")
        )
        assert rule.accuracy_ == pytest.approx(accuracy)


@pytest.fixture
def coin():
    """A rule that accepts everyone in groups a and b with probability 1/2."""
    content = json.loads((STORED / "two.json").read_text())
    content["groups"] = [{"group": [name], "cuts": [], "probabilities": [0.5]} for name in "ab"]
    return RandomizedPostProcessor.from_json(json.dumps(content))


def test_a_seed_of_zero_repeats_and_leaves_global_state_alone(coin):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (coin.predict([0.5] * 100, sensitive=["a"] * 100, seed=seed) for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()
    assert 30 < (first == "yes").sum() < 70
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_batches_of_one_do_not_share_a_draw(coin):
    assert (
        70 < sum(coin.predict([score], sensitive=["a"])[0] == "yes" for score in np.linspace(0, 1, 200)) < 130
    )


def test_a_person_gets_one_decision_however_the_id_arrives(coin):
    def decide(ids, seed=0):
        return coin.predict([0.5] * len(ids), sensitive=["a"] * len(ids), ids=ids, seed=seed).tolist()

    numbers = np.arange(-20, 80)
    expected, texts = decide(numbers), [str(number) for number in numbers]
    forms = [texts, numbers.tolist(), numbers.astype(float), numbers.astype(np.int8), np.array(texts)]
    forms += [
        pd.Categorical(texts),
        pd.array(numbers, "Int64"),
        [f" {text}.0" for text in texts],
        pd.Index(texts),
    ]
    assert all(decide(ids) == expected for ids in forms)
    assert decide(numbers[::-1]) == expected[::-1]
    assert decide(["ann", *texts[:50], *numbers[50:]])[1:] == expected
    assert [decide([one])[0] for one in texts[:20]] == expected[:20]
    large = np.arange(50, dtype=np.uint64) + np.uint64(2**63)
    assert decide(large) == decide([str(one) for one in large])
    assert decide([f"00{text}" for text in texts]) != expected != decide(numbers, seed=1)
    for ids, message in (([1, None], "missing"), (["a", ""], "missing"), (np.array([1, 2.0**60]), "rounded")):
        with pytest.raises(InputError, match=f"{message}.*row 2"):
            decide(ids)


@pytest.mark.parametrize(
    ("scores", "groups", "message"),
    [
        ([0.1, 0.2, 0.3], ["a", "c", "c"], "never saw the group c, which is in 2 of 3 rows, first in row 2"),
        ([0.1, np.nan], ["a", "b"], "score is missing or infinite in 1 of 2 rows, first in row 2"),
        ([0.1, 0.2], ["a", None], "attribute is missing in 1 of 2 rows, first in row 2"),
        ([0.1, 73], ["a", "b"], "from 0 to 1.*first in row 2"),
        (pd.Series([0.1, 0.2]), pd.Series(["a", "b"], [1, 0]), "different indexes"),
        ([0.1], {"x": ["a"], "y": ["b"]}, "groups come from"),
    ],
)
def test_rows_that_a_rule_cannot_decide(coin, scores, groups, message):
    for method in (coin.predict, coin.probability):
        with pytest.raises(InputError, match=message):
            method(scores, sensitive=groups)


@pytest.mark.parametrize(
    ("settings", "labels", "groups", "message"),
    [
        ({}, [1, 0, 1, 1], list("aabb"), "Group b has no negatives"),
        ({"constraint": "statistical-parity"}, [1, 0, 0, 0], list("aabb"), "Group b has no positives"),
        ({}, [1, 0, 1, 0], list("aaaa"), "nothing to compare"),
        ({}, [1, 0, 1, 0], ["a", "a", None, "b"], "missing in 1 of 4 rows"),
        ({}, [1, 0, 1, 0], pd.Series(["a", "a", None, "b"]), "missing in 1 of 4 rows"),
        ({}, [0, 1, 2, 0], list("aabb"), "3 classes and one score"),
        ({"constraint": "parity"}, [1, 0, 1, 0], list("aabb"), "Choose from: equalized_odds"),
        ({"tolerance": -0.1}, [1, 0, 1, 0], list("aabb"), "--tolerance must be"),
        ({"bins": 10**9}, [1, 0, 1, 0], list("aabb"), "--bins must be"),
        ({"bins": 4, "deterministic": True}, [1, 0, 1, 0], list("aabb"), "no --bins"),
        ({"false_positive_cost": 0}, [1, 0, 1, 0], list("aabb"), "must be above 0"),
    ],
)
def test_what_cannot_be_fitted(settings, labels, groups, message):
    with pytest.raises(InputError, match=message):
        RandomizedPostProcessor(**settings).fit([0.9, 0.1, 0.8, 0.7], labels, sensitive=groups)


def test_a_failed_solve_is_an_error(monkeypatch):
    monkeypatch.setattr(
        programme, "linprog", lambda *_, **__: OptimizeResult(success=False, message="Stuck.")
    )
    s, y, g = sample(0)
    with pytest.raises(InputError, match="found no rule: Stuck"):
        RandomizedPostProcessor().fit(s, y, sensitive=g)


def test_one_answer_for_everyone_is_flagged(notes):
    rule = RandomizedPostProcessor().fit([0.5] * 400, [1, 1, 1, 0] * 100, sensitive=["a"] * 200 + ["b"] * 200)
    assert rule.collapsed_
    assert "one answer" in notes.text
    assert RandomizedPostProcessor.from_json(rule.to_json()).collapsed_


def test_classes_and_groups_in_any_coding():
    s, y, g = sample(0, rows=400, groups=4)
    expected = RandomizedPostProcessor().fit(s, y, sensitive=g).predict(s, sensitive=g)
    frame, labels = pd.DataFrame({"x": g // 2, "z": pd.Categorical(g % 2)}), np.where(y, "bad", "good")
    rule = RandomizedPostProcessor().fit(s, labels, sensitive=frame, positive_class="bad")
    for fitted in (rule, RandomizedPostProcessor.from_json(rule.to_json())):
        assert fitted.classes_.tolist() == ["good", "bad"]
        for groups in (frame[["z", "x"]], frame.astype(str), frame.to_numpy(float)):
            assert ((fitted.predict(s, sensitive=groups) == "bad") == expected).all()
    with pytest.raises(InputError, match="come from x, z"):
        rule.predict(s, sensitive=frame.set_axis(["z", "w"], axis=1))


def test_missing_groups_are_dropped_and_counted_or_kept():
    s, y, g = sample(0)
    groups = np.where(g == 2, None, g)
    dropped = RandomizedPostProcessor().fit(s, y, sensitive=groups, missing_groups="drop")
    assert (dropped.dropped_rows_, dropped.groups_) == (40, [0, 1])
    kept = RandomizedPostProcessor().fit(s, y, sensitive=groups, missing_groups="keep")
    expected = RandomizedPostProcessor().fit(s, y, sensitive=g).probability(s, sensitive=g)
    assert kept.probability(s, sensitive=groups) == pytest.approx(expected)


def test_a_cut_between_neighbouring_floats_parts_them():
    s = [1.0, np.nextafter(1.0, 2), -1e308, 1e308]
    rule = RandomizedPostProcessor().fit(s, [0, 1, 0, 1], sensitive=list("aabb"))
    assert rule.predict(s, sensitive=list("aabb")).tolist() == [0, 1, 0, 1]


def test_it_clones_and_needs_fitting():
    rule = clone(RandomizedPostProcessor("fpr_parity", bins=7)).set_params(tolerance=0.1)
    assert (rule.constraint, rule.bins, rule.tolerance) == ("fpr_parity", 7, 0.1)
    with pytest.raises(InputError, match="Call fit first"):
        rule.predict([0.5], sensitive=["a"])


def test_rules_of_format_1_give_the_decisions_that_they_gave():
    two, three = (
        RandomizedPostProcessor.from_json((STORED / f"{name}.json").read_bytes()) for name in ("two", "three")
    )
    assert two.probability([0.1, 0.25, 0.75, 0.49, 0.5], sensitive=list("aaabb")).tolist() == [
        0,
        0.5,
        1,
        0,
        1,
    ]
    ids = [*range(8), *"stuvwxyz"]
    assert (
        "".join(word[0] for word in two.predict([0.5] * 16, sensitive=["a"] * 16, ids=ids))
        == "yynyynyyyynnnnyy"
    )
    chances = three.probability(np.array([[0.5, 0.3, 0.2]] * 2), sensitive={"g": ["a", "b"], "h": [1, 2]})
    assert chances.tolist() == [[0.75, 0.25, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("two", '"format": 1', '"format": 3', "Upgrade gnnfair"),
        ("two", '"format": 1', '"format": "1"', "damaged"),
        ("two", "gnnfair rule", "other", "is no rule"),
        ("two", "[0.25, 0.75]", "[0.75, 0.25]", "must rise"),
        ("two", "[0.25, 0.75]", "[0.25, NaN]", "no number"),
        ("two", "[0.25, 0.75]", '["0.25", 0.75]', "no number"),
        ("two", "[0.25, 0.75]", "[0.25]", "one more probability"),
        ("two", "0.5, 1.0]", "0.5, 1.5]", "from 0 to 1"),
        ("two", '["b"]', '["a"]', "different groups"),
        ("two", '["b"]', '["b", "c"]', "do not fit"),
        ("two", '"seed": 7', '"seed": -1', "seed"),
        ("two", '"seed"', '"sead"', "lacks 'seed'"),
        ("two", '"yes"', "1", "damaged"),
        ("two", "]\n}", "", "damaged"),
        ("three", "[0.75, 0.25]", "[0.75, 0.5]", "add up to 1"),
        ("three", "[0.0, 0.0, 1.0]", "[0.0, 1.0]", "for each class"),
    ],
)
def test_a_damaged_or_newer_rule_is_refused(name, old, new, message):
    text = (STORED / f"{name}.json").read_text()
    assert old in text
    with pytest.raises(InputError, match=message):
        RandomizedPostProcessor.from_json(text.replace(old, new))


def test_importing_and_applying_load_no_solver_or_plots():
    code = "import sys, gnnfair.fairness, gnnfair.analysis.applying, gnnfair.report; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy.optimize", "matplotlib", "torch"} & set(loaded.split())
