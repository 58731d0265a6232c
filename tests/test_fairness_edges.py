"""Small inputs that other fairness tools got wrong, through every entry point that takes them."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.svm import LinearSVC

from gnnfair import InputError
from gnnfair.fairness import audit, bias_scan, conditional_demographic_parity, scorer
from gnnfair.fairness.columns import as_column
from gnnfair.fairness.inputs import encode, encode_groups

AABB = list("aabb")
ENTRY_POINTS = {
    "audit": lambda p, groups, **options: audit(None, p, sensitive=groups, **options),
    "conditional": lambda p, groups, **options: conditional_demographic_parity(
        p, sensitive=groups, given=[0] * len(p), min_size=1, **options
    ),
    "scan": lambda p, groups, **options: bias_scan(groups, p, [0.5] * len(p), replicates=9, **options),
}
CONTAINERS = [list, tuple, pd.Series, pd.DataFrame, pd.Categorical, pd.array, lambda x: np.array(x, object)]
every_entry_point = pytest.mark.parametrize("call", ENTRY_POINTS.values(), ids=ENTRY_POINTS)


def bits(text):
    return [int(digit) for digit in text]


def parity(p, groups=AABB, **options):
    return audit(None, p, sensitive=groups, **options)["statistical_parity"]


@every_entry_point
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("values", [["a", "a", None, "b"], ["a", "a", " ", "b"], [1, 1, math.nan, 2]])
def test_missing_groups_have_one_policy(call, container, values):
    with pytest.raises(InputError, match="is missing in 1 of 4 rows"):
        call(bits("1100"), container(values))
    assert call(bits("1100"), container(values), missing_groups="drop").dropped_rows == 1
    assert call(bits("1100"), container(values), missing_groups="keep").dropped_rows == 0


def test_a_group_seen_only_in_dropped_rows_is_no_group():
    frame = pd.DataFrame({"x": list("aabc"), "y": [1, 1, 1, None]})
    codes, groups = encode_groups(frame, "drop", "It")
    assert (codes.tolist(), groups) == ([0, 0, 1, -1], [("a", 1), ("b", 1)])
    assert parity(bits("1100"), ["a", None, None, "b"], missing_groups="keep").by_group["(missing)"] == 0.5


@every_entry_point
def test_series_with_different_indexes_are_not_paired(call):
    with pytest.raises(InputError, match="different indexes"):
        call(pd.Series(bits("1100")), pd.Series(list("abab"), index=[0, 2, 1, 3]))
    with pytest.raises(InputError, match="different indexes"):
        call(pd.Series(bits("1100")), {"g": pd.Series(list("abab"), index=[0, 2, 1, 3])})


@every_entry_point
def test_an_unknown_option_is_an_error(call):
    with pytest.raises(TypeError, match="cutoff"):
        call(bits("1100"), AABB, cutoff=0.5)


@every_entry_point
def test_global_random_state_is_untouched(call):
    before = np.random.get_state(legacy=False)["state"], torch.get_rng_state()  # noqa: NPY002
    call(bits("1100"), np.array(AABB))
    np.testing.assert_equal(np.random.get_state(legacy=False)["state"], before[0])  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), before[1])


@pytest.mark.parametrize("name", ["audit", "conditional"])
def test_one_group_leaves_nothing_to_compare(name):
    with pytest.raises(InputError, match="nothing to compare"):
        ENTRY_POINTS[name](bits("1100"), list("aaaa"))


def test_the_positive_class_can_be_chosen_and_is_named():
    assert parity(bits("0001"), positive_class=0).by_group == {"a": 1, "b": 0.5}
    for positive, recall in [(1, 2 / 3), (0, 1)]:
        result = audit(
            bits("1110" * 2), bits("1100" * 2), sensitive=list("aaaabbbb"), positive_class=positive
        )
        assert result.by_group.tpr.tolist() == [recall, recall]
        assert result.positive_class == result["equal_opportunity"].of_class == positive


def test_equalized_odds_for_several_classes():
    result = audit(bits("012012"), bits("012011"), sensitive=list("aaabbb"))
    assert result["equal_opportunity"].by_class == {0: 0, 1: 0, 2: 1}
    assert result["fpr_parity"].by_class == {0: 0, 1: 0.5, 2: 0}
    assert (result["equalized_odds"].gap, result["equalized_odds"].of_class) == (1, 2)


def test_an_undefined_metric_blocks_no_other_and_never_reads_as_fair():
    result = audit(bits("1000"), bits("1000"), sensitive=AABB)
    assert result["statistical_parity"].gap == 0.5
    for name in ("equal_opportunity", "equalized_odds", "treatment_equality", "overall_accuracy_equality"):
        stored = result[name].to_dict()
        assert math.isnan(result[name].gap)
        assert (stored["gap"], stored["interval"]) == (None, None)
        assert stored["reason"] == "group b has no row of class 1"
    assert audit(bits("1011"), bits("1011"), sensitive=AABB)["fpr_parity"].reason == (
        "group b has no row outside class 1"
    )


def test_labels_are_not_demanded_by_metrics_that_do_not_use_them():
    assert parity(bits("1000")).gap == parity(bits("1110")).gap == 0.5
    result = audit(y_pred=bits("1000"), sensitive=AABB)
    assert result["accuracy_parity"].reason == "it needs the true labels"
    assert list(result.by_group) == ["size", "selection_rate", "selected"]


def test_a_ratio_comes_with_its_counts():
    ratio = audit(None, bits("100010"), sensitive=list("aaaabb"), reference="b")["disparate_impact"]
    assert ratio.gap == ratio.against_reference["a"].value == 0.5
    assert ratio.counts == {"a": {"selection_rate": [1, 4]}, "b": {"selection_rate": [1, 2]}}


@pytest.mark.parametrize("container", [*CONTAINERS, np.array, lambda x: pd.Categorical(x, list("cba"))])
def test_text_groups_in_any_container(container):
    assert parity(bits("1010"), container(AABB)).by_group == {"a": 0.5, "b": 0.5}


def test_nobody_is_selected():
    result = audit(bits("1010"), bits("0000"), sensitive=AABB)
    assert result["statistical_parity"].gap == parity(bits("0000")).gap == 0
    assert result["disparate_impact"].reason == "nobody is predicted to be of class 1"


def test_a_threshold_gives_the_right_counts():
    table = audit(bits("1100"), y_score=[0.9, 0.8, 0.3, 0.1], threshold=0.5, sensitive=AABB).by_group
    assert table[["tp", "fp", "fn", "tn"]].sum().tolist() == [2, 0, 0, 2]
    at_the_cut = audit(bits("1100"), y_score=[0.5, 0.5, 0.4, 0.4], positive_class=0, sensitive=AABB)
    assert at_the_cut.by_group.selection_rate.tolist() == [1, 0]


@pytest.mark.parametrize("name", ["audit", "conditional"])
def test_text_predictions_count_and_probabilities_are_refused(name):
    result = ENTRY_POINTS[name](["yes", "yes", "no", "no"], AABB)
    assert (result["statistical_parity"] if name == "audit" else result).gap == 1
    with pytest.raises(InputError, match="threshold"):
        ENTRY_POINTS[name]([0.9, 0.8, 0.2, 0.1], AABB)


def test_a_model_with_one_answer_is_flagged():
    result = audit(np.arange(1000) < 779, np.ones(1000), sensitive=np.arange(1000) % 2)
    assert result.collapsed
    assert all(stored["collapsed"] for stored in result.to_dict().values())


def test_minus_one_is_a_class_beside_one_and_suspect_beside_zero_and_one():
    assert audit([-1, 1, 1, -1], [1, 1, -1, -1], sensitive=AABB)["statistical_parity"].gap == 1
    with pytest.raises(InputError, match="marks no label"):
        audit([-1, 0, 1, 1], bits("0011"), sensitive=AABB)
    assert audit([-1, 0, 1, 1], bits("0011"), sensitive=AABB, classes=[-1]).positive_class is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_pred": [1, 1, 0]}, "differ in length"),
        ({"y_pred": list("1100")}, "mix text and numbers"),
        ({"y_pred": [1, -1, 1, -1]}, "Code them alike"),
        ({"y_true": ["yes", "no", "NA", "no"], "y_pred": ["yes", "no"] * 2}, "--unlabelled=NA"),
        ({"y_pred": [1, None, 0, 0]}, "missing in 1 of 4 rows, first in row 2"),
        ({"y_pred": np.eye(4)}, "one column"),
        ({"y_pred": None}, "predictions"),
        ({"y_true": [], "y_pred": [], "sensitive": []}, "no rows"),
        ({"y_score": [0.1, math.nan, 0.2, 0.3]}, "missing or infinite"),
        ({"y_score": list("abcd")}, "must hold numbers"),
        ({"y_score": np.ones((4, 3))}, "3 columns of scores"),
        ({"threshold": 0.3}, "no use"),
        ({"sensitive": "sex"}, "a value for each row"),
        ({"sensitive": [1, "1", 2, 2]}, "read alike"),
        ({"sensitive": [None] * 4, "missing_groups": "drop"}, "none is left"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative"),
        ({"sample_weight": [0, 0, 0, 0]}, "largest weight"),
        ({"sample_weight": [1, 1.5, 1, 1], "weights_are_counts": True}, "whole numbers"),
        ({"positive_class": 2}, "no class 2"),
        ({"positive_is": "fine"}, "good, bad"),
        ({"reference": "c"}, "no reference group 'c'"),
        ({"missing_groups": "skip"}, "error, drop, keep"),
        ({"min_group_size": 3}, "Fewer than two groups"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        audit(**{"y_true": bits("1010"), "y_pred": bits("1100"), "sensitive": AABB} | changes)


def test_an_id_is_refused_as_a_group_and_many_real_groups_are_not():
    p = np.arange(20_000) // 5000 % 2
    with pytest.raises(InputError, match="20,000 different values"):
        parity(p, np.arange(20_000))
    assert len(parity(p, np.arange(20_000) % 5000).by_group) == 5000


@pytest.mark.parametrize(
    "levels",
    [
        np.array([-128, 127, 0], np.int8),
        np.array([0, 200, 255], np.uint8),
        np.arange(1000, 1300),
        np.array([-(2**63), 2**63 - 1]),
        np.array([2**64 - 1, 2**64 - 3], np.uint64),
        np.array([0.0, 1.0]),
        np.array([0.0, 1.0, 0.5]),
        np.array([True, False]),
        np.array(["é", "ab", "ba", "a"]),
        np.array([f"g{n}" for n in range(200)], object),
    ],
    ids=lambda levels: f"{levels.dtype}-{len(levels)}",
)
def test_every_fast_path_encodes_as_numpy_does(levels):
    values = np.sort(np.random.default_rng(0).choice(levels, 70_000))[::-1]  # some levels come late
    expected, codes = np.unique(values, return_inverse=True)
    for container in (np.asarray, pd.Series, pd.Categorical, np.ndarray.tolist):
        found = encode(container(values), "It")
        np.testing.assert_array_equal(found[0], codes)
        assert found[1] == expected.tolist()
    assert as_column(pd.Categorical([None, *values[:1]]), "It").codes.tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("classes", "columns"),
    [
        (["low", "mid", "high"], ["p_low", "p_mid", "p_high"]),
        (["very high", "high", "low"], ["P.Very_High", "p-high", "prob LOW"]),
        (["yes", "no"], ["Yes", "No"]),
        ([1, 0], [1.0, 0.0]),
        ([1, 0], ["p1", "p0"]),
        ([1, 0], ["p_1.0", "p_0.0"]),
        ([1, -1], ["score_1", "score_-1"]),
        ([True, False], ["score_1", "score_0"]),
    ],
)
def test_scores_are_paired_with_classes_by_name(classes, columns, notes):
    scores = pd.DataFrame(np.tile(np.eye(len(classes)), (2, 1)), columns=columns)
    result = audit(classes * 2, y_score=scores, sensitive=np.repeat(["a", "b"], len(classes)))
    assert (result.by_group[["accuracy", "auc"]] == 1).all(axis=None)
    assert not notes.text


def test_scores_are_paired_by_position_only_if_no_name_suggests_a_class(notes):
    y, scores = ["bad", "good"] * 2, np.tile(np.eye(2), (2, 1))
    audit([1, 2] * 2, y_score=pd.DataFrame(scores), sensitive=AABB)
    assert not notes.text
    audit(y, y_score=pd.DataFrame(scores, columns=["u", "v"]), sensitive=AABB)
    assert "by position: u for bad, v for good" in notes.text
    for columns in (["p_good", "other"], ["good_p", "bad_p"], ["p_good", "q_good"]):
        with pytest.raises(InputError, match="suggest classes"):
            audit(y, y_score=pd.DataFrame(scores, columns=columns), sensitive=AABB)


def test_a_lone_score_of_the_other_class_is_refused():
    score = pd.Series([0.1, 0.9] * 2, name="score_0")
    with pytest.raises(InputError, match="score of class 0"):
        audit(bits("1010"), y_score=score, sensitive=AABB)
    with pytest.raises(InputError, match="score of class 0"):
        bias_scan(AABB, bits("1010"), score)
    audit(bits("1010"), y_score=score, sensitive=AABB, positive_class=0)
    audit(bits("1010"), y_score=score.rename("model_v2.0"), sensitive=AABB)


def test_the_last_level_of_an_ordered_categorical_is_positive():
    ranked = pd.Categorical(["high", "high", "low", "high"], ["low", "high"], ordered=True)
    for values in (ranked, pd.Series(ranked), pd.DataFrame({"y": ranked}), ranked[[2, 2, 2, 2]]):
        assert parity(values).of_class == "high"
    assert parity(ranked.as_unordered()).of_class == "low"
    assert parity(["Yes", "no"] * 2).of_class == "Yes"


@pytest.mark.parametrize(("y", "p"), [("123123", "012012"), ("012012", "123123"), ("123123", "011011")])
def test_codings_that_are_off_by_one_are_refused(y, p):
    with pytest.raises(InputError, match="shifted by 1"):
        audit(bits(y), bits(p), sensitive=list("aaabbb"))
    audit(bits(y), bits(p), sensitive=list("aaabbb"), classes=range(4))


@pytest.mark.parametrize("threshold", [50, -0.5])
def test_a_threshold_outside_the_probabilities_is_refused(threshold):
    with pytest.raises(InputError, match="not in percent"):
        audit(y_score=[0.9, 0.8, 0.2, 0.1], threshold=threshold, sensitive=AABB)
    assert audit(y_score=[90, 80, -2, -1], threshold=threshold, sensitive=AABB)["statistical_parity"].gap == 1


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, list])
def test_labels_may_be_a_table_of_one_column(container):
    y = container([[1], [0], [1], [1]])
    assert audit(y, y, sensitive=AABB)["statistical_parity"].gap == 0.5
    assert bias_scan(AABB, y, [0.5] * 4, subgroup={}, replicates=0).observed == 3


def test_a_score_that_is_no_number_is_located():
    with pytest.raises(InputError, match="first in row 3: '#DIV/0!'"):
        bias_scan(AABB, bits("1010"), pd.Categorical(["0.5", "0.2", "#DIV/0!", "0.1"]))


@pytest.mark.parametrize("positive_class", [0, 1])
def test_a_scorer_ranks_by_margins_without_probabilities(positive_class):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(200) % 2, rng.normal(size=200)])
    y = (X[:, 1] + rng.normal(size=200) > 0) * 1
    model = LinearSVC().fit(X, y)
    expected = audit(y, model.predict(X), y_score=model.decision_function(X), sensitive=X[:, 0])
    found = scorer("auc_parity", column=0, positive_class=positive_class)(model, X, y)
    assert found == pytest.approx(-expected["auc_parity"].gap)
    with pytest.raises(InputError, match="no predict_proba"):
        scorer("calibration_parity", column=0)(model, X, y)
