"""The fair decision tree's core, against scikit-learn and against a search that tries every split."""

import json
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from gnnfair import InputError
from gnnfair.models.trees import BinnedRows, FairDecisionTree, Tree, TreeSettings, grow

CRITERIA = ["fpr_diff", "tpr_diff", "ppv_diff", "tnr_diff", "pnr_diff"]


def mixed_rows(seed, n=600, n_groups=2, wide=True):
    """Numbers of few and of many values, with and without gaps, and categories of few and of many levels."""
    rng = np.random.default_rng(seed)
    groups, many = rng.integers(n_groups, size=n), 4 * n if wide else 6
    X = np.column_stack([rng.integers(top, size=n) for top in (2, 7, many, 5, many, 4, many)]).astype(float)
    X[:, 1] += groups
    logits = X[:, 0] + X[:, 1] / 3 - 2 * X[:, 2] / many + (X[:, 5] == 2) + groups / 2 - 2
    for column in (3, 4, 5):
        lacks = rng.random(n) < 0.15
        X[lacks, column] = np.nan
        logits += lacks * rng.normal()
    y = (logits + rng.logistic(size=n) > 0).astype(int)
    return X, y, groups, np.arange(7) >= 5


def expected_rate(criterion, negatives, positives):
    """From the confusion matrix expected if a node calls a row positive with its group's share."""
    q = positives / (positives + negatives) if positives + negatives else 0
    tp, fn, fp, tn = q * positives, (1 - q) * positives, q * negatives, (1 - q) * negatives
    top, bottom, otherwise = {
        "fpr_diff": (fp, fp + tn, 0),
        "tpr_diff": (tp, tp + fn, 1),
        "ppv_diff": (tp, tp + fp, 1),
        "tnr_diff": (tn, fp + tn, 0),
        "pnr_diff": (fn + tn, negatives + positives, 0.5),
    }[criterion]
    return top / bottom if bottom else otherwise


def cost(y, groups, n_groups, settings):
    counts = np.bincount(2 * groups + y, minlength=2 * n_groups).reshape(-1, 2) * [
        1,
        settings.positive_weight,
    ]
    shares = counts.sum(axis=0) / counts.sum()
    entropy = -sum(share * np.log2(share) for share in shares if share)
    disorder = entropy if settings.criterion == "entropy" else 4 * shares.prod()
    gap = np.ptp([expected_rate(settings.fair_criterion, *pair) for pair in counts])
    sign = 1 if settings.fair_sign == "plus" else -1
    return counts.sum() * ((1 - settings.fair_param) * disorder + sign * settings.fair_param * gap)


def every_split(X, is_category):
    for column, is_level in zip(X.T, is_category, strict=True):
        lacks = np.isnan(column)
        yield lacks
        for value in np.unique(column[~lacks]):
            yield from [column == value] if is_level else [column <= value, (column <= value) | lacks]


def members(tree, X):
    """For each node, which rows pass through it."""
    passes = tree.apply(X) == np.arange(tree.n_nodes)[:, None]
    for node in np.flatnonzero(tree.left >= 0)[::-1]:
        passes[node] = passes[tree.left[node]] | passes[tree.right[node]]
    return passes


@pytest.mark.parametrize(("seed", "case"), list(enumerate(product(CRITERIA, ["plus", "minus"]))))
def test_every_split_is_the_best_and_every_leaf_has_a_reason(seed, case):
    n_groups, wide = 2 + (seed % 3 == 0), seed in (0, 5)
    X, y, groups, is_category = mixed_rows(seed, 360 if wide else 700, n_groups, wide)
    settings = TreeSettings(
        criterion=["gini", "entropy"][seed // 2 % 2],
        fair_criterion=case[0],
        fair_sign=case[1],
        fair_param=0.3,
        fair_leaves=False,
        positive_weight=[1, 2.5, 0.4][seed % 3],
        max_depth=3 if wide else 5,
        min_samples_split=25,
        min_samples_leaf=1 + seed % 4,
    )
    rows = BinnedRows.of(X, y, groups, is_category=is_category)
    tree = grow(rows, settings)
    assert tree.n_leaves > 3
    assert bool(len(rows.ranks.wide)) == wide

    def cost_of(rows):
        return cost(y[rows], groups[rows], n_groups, settings)

    passes = members(tree, X)
    for node, here in enumerate(passes):
        counts = np.bincount(2 * groups[here] + y[here], minlength=2 * n_groups)
        assert tree.counts[node].ravel().tolist() == counts.tolist()
        if (
            tree.depths[node] == 5 - 2 * wide
            or here.sum() < 25
            or cost_of(here) < 1e-9
            or not np.ptp(y[here])
        ):
            assert tree.left[node] < 0
            continue
        inside = np.flatnonzero(here)
        best = min(
            cost_of(inside[left]) + cost_of(inside[~left])
            for left in every_split(X[here], is_category)
            if min(left.sum(), (~left).sum()) >= settings.min_samples_leaf
        )
        if tree.left[node] < 0:
            assert best > cost_of(here)
        else:
            assert cost_of(passes[tree.left[node]]) + cost_of(passes[tree.right[node]]) == pytest.approx(best)


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 4},
        {"min_weight_fraction_leaf": 0.03, "class_weight": {1: 4}},
        {"max_leaf_nodes": 17, "criterion": "entropy"},
        {"min_samples_split": 300, "min_samples_leaf": 40, "class_weight": "balanced"},
        {"max_leaf_nodes": 12, "max_depth": 4, "class_weight": {0: 3, 1: 2}},
    ],
)
@pytest.mark.parametrize("width", [3, 5], ids=["complete", "with gaps"])
def test_at_zero_it_is_scikit_learns_tree(options, width):
    if width > 3:
        pytest.importorskip("sklearn", "1.9", reason="1.6 splits on missing values differently")
    X, y, groups, _ = mixed_rows(1, 4000)
    unseen = mixed_rows(2, 1000)[0][:, :width]
    unseen[::7, 1] = np.nan  # training had none here
    ours = FairDecisionTree(**options).fit(X[:, :width], y, sensitive=groups)
    theirs = DecisionTreeClassifier(**options, random_state=0).fit(X[:, :width], y)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    np.testing.assert_allclose(ours.predict_proba(unseen), theirs.predict_proba(unseen), atol=1e-7)
    np.testing.assert_array_equal(ours.predict(unseen), theirs.predict(unseen))


@pytest.mark.parametrize("wide", [False, True])
def test_a_whole_tree_separates_all_rows_that_differ(wide):
    X, y, groups, is_category = mixed_rows(3, 5000, wide=wide)
    tree = grow(BinnedRows.of(X, y, groups, is_category=is_category), TreeSettings())
    means = pd.Series(y).groupby([*np.nan_to_num(X, nan=-1).T]).transform("mean")
    np.testing.assert_allclose(tree.score(X), means, atol=1e-7)


def test_neighbouring_and_extreme_floats_are_told_apart():
    X = np.array([[-1.7e308, -0.0, 5e-324, 1, np.nextafter(1, 2), 1.6e308, 1.7e308, 0.0]]).T
    y = [0, 1, 0, 1, 0, 1, 0, 1]
    assert FairDecisionTree().fit(X, y).predict(X).tolist() == y


def rates(criterion, y, called, groups):
    base = {
        "fpr_diff": y == 0,
        "tnr_diff": y == 0,
        "tpr_diff": y == 1,
        "ppv_diff": called,
        "pnr_diff": y >= 0,
    }
    hits = y if criterion == "ppv_diff" else called
    return [hits[base[criterion] & (groups == group)].mean() for group in np.unique(groups)]


@pytest.mark.parametrize(("criterion", "n_groups"), list(product(CRITERIA, [2, 4])))
def test_relabelling_narrows_the_gap_until_no_leaf_is_worth_its_cost(criterion, n_groups):
    X, y, groups, is_category = mixed_rows(4, 4000, n_groups)
    settings = TreeSettings(fair_param=0.6, fair_criterion=criterion, max_leaf_nodes=40, positive_weight=1.5)
    tree = grow(BinnedRows.of(X, y, groups, is_category=is_category), settings)
    leaves, called = tree.apply(X), tree.predict(X)

    def objective(called):
        error = np.average(called != y, weights=1 + y / 2)
        return error + 3 * 0.6 * 2 * np.std(rates(criterion, y, called, groups))

    by_majority = replace(tree, flipped=np.zeros(tree.n_nodes, bool)).predict(X)
    np.testing.assert_array_equal(called != by_majority, tree.flipped[leaves])
    assert objective(called) < objective(by_majority)
    for leaf in np.unique(leaves[~tree.flipped[leaves]]):
        assert objective(called ^ (leaves == leaf)) > objective(called) - 1e-9


def test_the_thesis_sign_leaves_each_leaf_to_its_majority():
    X, y, groups, _ = mixed_rows(4, 2000)
    model = FairDecisionTree(fair_param=0.3, max_depth=5)
    assert model.fit(X, y, sensitive=groups).tree_.flipped.any()
    assert not model.set_params(fair_sign="minus").fit(X, y, sensitive=groups).tree_.flipped.any()


def test_a_pruned_tree_is_the_tree_of_that_depth():
    X, y, groups, is_category = mixed_rows(5)
    rows = BinnedRows.of(X, y, groups, is_category=is_category)
    whole, shallow = grow(rows, TreeSettings()), grow(rows, TreeSettings(max_depth=3))
    pruned = whole.pruned(np.flatnonzero(whole.depths == 3))
    assert (pruned.n_leaves, pruned.depth) == (shallow.n_leaves, 3)
    np.testing.assert_array_equal(pruned.score(X), shallow.score(X))


@pytest.mark.parametrize(
    ("name", "value"), [("left", 0), ("right", 10**6), ("feature", 7), ("feature", -1), ("threshold", "x")]
)
def test_a_damaged_tree_is_refused(name, value):
    X, y, groups, is_category = mixed_rows(6)
    tree = grow(BinnedRows.of(X, y, groups, is_category=is_category), TreeSettings())
    data = json.loads(json.dumps(tree.to_data(), allow_nan=False))
    np.testing.assert_array_equal(Tree.from_data(data).score(X), tree.score(X))
    data[name][0] = value
    with pytest.raises(InputError, match="damaged"):
        Tree.from_data(data)


def holds(test, row):
    name, *words = test.removeprefix("not ").split()
    if pd.isna(row[name]):
        return test.endswith("missing")
    said = " ".join(words).removesuffix(" or missing")
    if said in ("", "or missing"):
        return row[name] != test.startswith("not ")
    if said in ("is missing", "is present"):
        return said == "is present"
    if words[0] == "is":
        return (repr(row[name]) == said.split()[-1]) != (words[1] == "not")
    return (row[name] <= float(words[1])) == (words[0] == "<=")


def follow(lines, row):
    """Decide as a reader of the rules would."""
    depth = 0
    for indent, test, decision in lines:
        if len(indent) == depth and (not test or holds(test, row)):
            if decision:
                return decision
            depth += 4
    raise AssertionError(row)


def test_following_the_printed_rules_gives_the_predictions():
    X, y, groups, _ = mixed_rows(7, 300, wide=False)
    frame = pd.DataFrame(X, columns=list("abcdefg")).astype({"a": bool})
    frame["f"] = frame["f"].map(dict(enumerate("wxyz")))
    model = FairDecisionTree(fair_param=0.5, min_samples_leaf=3)
    text = model.fit(frame, np.where(y, "yes", "no"), sensitive=groups).rules()
    lines = re.findall(r"^( *)(?:(?:el)?if (.*)|else):(?: (\w+)  #.*)?$", text, re.MULTILINE)
    assert len(lines) == len(text.splitlines())
    assert all(word in text for word in ("relabelled", "or missing", "f is '"))
    assert [follow(lines, row) for row in frame.to_dict("records")] == model.predict(frame).tolist()


def test_a_very_deep_tree_prints_without_nesting():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    model = FairDecisionTree().fit(X, y)
    assert model.get_depth() == 1499
    assert max(map(len, model.rules().splitlines())) < 50


def test_a_drawing_shows_names_as_they_are(tmp_path):
    frame = pd.DataFrame({r"$\broken{$": [1, 2, 3, 4], "two\nlines": [0, 0, 0, 0]})
    figure = FairDecisionTree().fit(frame, ["no", "no", "yes", "yes"]).draw()
    figure.savefig(tmp_path / "tree.svg")
    texts = {text.get_text() for text in figure.axes[0].texts}
    assert "$\\broken{$ > 2.5\n2 of 2 positive\n→ yes" in texts
    assert len(texts) == 3
