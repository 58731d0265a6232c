"""What metrics and rates are called in reports."""

RATES = {
    "base_rate": "base rate",
    "selection_rate": "selected",
    "tpr": "TPR",
    "fpr": "FPR",
    "precision": "precision",
    "accuracy": "accuracy",
    "auc": "AUC",
}
RATES_IN_FULL = {
    "base_rate": "base rate",
    "selection_rate": "selection rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "accuracy": "accuracy",
    "fnr": "false negative rate",
    "non_selection_rate": "rate of not being selected",
    "non_base_rate": "rate of the other label",
    "summed tpr": "sum of true positive rates",
    "fpr / fnr": "ratio of false positive to false negative rate",
    "fnr / fpr": "ratio of false negative to false positive rate",
    "auc": "AUC",
    "over_prediction": "excess of mean score over base rate",
}
METRIC_OF = {
    "selection_rate": "statistical_parity",
    "tpr": "equal_opportunity",
    "fpr": "fpr_parity",
    "accuracy": "accuracy_parity",
}
"""The rates that findings and figures are about, and the metric that compares each."""


def measure_title(measure: str) -> str:
    return RATES_IN_FULL.get(measure, measure)


def metric_title(metric: str) -> str:
    words = metric.replace("val_", "validation_").split("_")
    return " ".join(word.upper() if word in ("fpr", "fnr", "auc", "f1") else word for word in words)
