"""The one coding of classes, and inputs that only look like classes."""

import numpy as np
import pandas as pd
import pytest
import torch

from gnnfair import InputError
from gnnfair.fairness import audit
from gnnfair.fairness.classes import Classes, code_labels, labelled_rows
from gnnfair.fairness.metrics import parse_metric

AABB = list("aabb")
RANKED = pd.Categorical(["high", "low"], ["low", "high"], ordered=True)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(["no", "Yes"], "Yes"), (["TRUE", "false"], "TRUE"), ([1, -1], 1), (["a", "b"], "b"), (RANKED, "high")],
)
def test_training_and_audits_take_the_same_class_as_positive(labels, positive):
    assert code_labels(labels).positive_class == Classes.of(labels, labels).positive_class == positive


@pytest.mark.parametrize("mark", [0, "0", 0.0, np.int64(0)])
def test_the_unlabelled_mark_is_a_number_or_its_text(mark, notes):
    coded = code_labels([0, 1, 2, None, 2], unlabelled=mark, positive_class="1")
    assert (coded.names, coded.positive, coded.labels.tolist()) == ([1, 2], 0, [-1, 0, 1, -1, 1])
    assert "is 0 in 1 rows" in notes.text


def test_minus_one_is_no_label_only_beside_zero_and_one(notes):
    assert labelled_rows([-1, 0, 1], None).tolist() == [False, True, True]
    assert labelled_rows([-1, 1, 1], None).all()
    assert code_labels([-1, 0, 1], unlabelled="none").names == [-1, 0, 1]
    assert code_labels([-1, 1, 2]).names == [-1, 1, 2]
    assert "counts as a class" in notes.text


@pytest.mark.parametrize("other", ["high.", "High", "high "])
def test_two_spellings_of_a_class_are_refused(other):
    values = ["high", "low", other, "low"]
    for call in (code_labels, lambda p: audit(None, p, sensitive=AABB, positive_class="high")):
        with pytest.raises(InputError, match="two spellings") as refusal:
            call(values)
        assert all(repr(name) in str(refusal.value) for name in ("high", other))
    assert len(audit(None, values, sensitive=AABB, classes=["high", other]).classes) == 3
    assert len(code_labels(["A", "a", "A+", "A-"]).names) == 4


@pytest.mark.parametrize(
    ("labels", "amounts"),
    [
        (None, np.arange(200)),
        (np.arange(200) % 2, np.arange(200) % 10 + 1),
        (None, [100, 30]),
        [np.arange(200)] * 2,
    ],
    ids=["ranks", "deciles", "totals", "regression"],
)
def test_amounts_are_refused_as_predictions(labels, amounts):
    with pytest.raises(InputError, match=r"amounts.*--threshold.*--weights-are-counts"):
        audit(labels, amounts, sensitive=np.arange(len(amounts)) % 2)


def test_totals_are_refused_as_labels():
    with pytest.raises(InputError, match="The label runs from 30 to 100"):
        code_labels([100, 30])


def test_many_classes_are_no_amounts_beside_their_labels():
    y = np.arange(400) % 40
    assert len(audit(y, y, sensitive=np.arange(400) // 200).classes) == 40


@pytest.mark.parametrize("positive_class", [0, 1])
@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16])
def test_two_logits_count_by_their_difference(positive_class, kind):
    logits = torch.tensor([[5, 6], [9, 7], [-3, -1], [-9, -8]], dtype=kind, requires_grad=True)
    y = torch.tensor([1, 0, 1, 1])
    result = audit(y, y_score=logits, sensitive=AABB, positive_class=positive_class)
    assert result.by_group.accuracy.tolist() == [1, 1]
    assert result.by_group.auc["a"] == 1
    assert audit(y, y_score=logits[:, 1].sigmoid(), sensitive=AABB)["statistical_parity"].gap == 1


def test_nan_in_a_text_array_is_missing():
    with pytest.raises(InputError, match="missing in 1 of 4 rows"):
        audit(None, [1, 1, 0, 0], sensitive=np.array(["a", "a", np.nan, "b"]))


def test_metric_names_are_read_in_any_spelling():
    assert parse_metric(" Equal opportunity") == parse_metric("equal-opportunity") == "equal_opportunity"
    assert parse_metric("my-f1", also=["My F1"]) == "My F1"
    with pytest.raises(InputError, match="Choose from: statistical_parity"):
        parse_metric("parity")
