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
}
METRIC_OF = {
    "selection_rate": "statistical_parity",
    "tpr": "equal_opportunity",
    "fpr": "fpr_parity",
    "accuracy": "accuracy_parity",
}
"""The rates that findings and figures are about, and the metric that compares each."""


def metric_title(metric: str) -> str:
    words = metric.replace("val_", "validation_").split("_")
    return " ".join(word.upper() if word in ("fpr", "fnr", "auc", "f1") else word for word in words)
