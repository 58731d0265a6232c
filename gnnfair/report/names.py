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


def metric_title(metric: str) -> str:
    return " ".join(word.upper() if word in ("fpr", "fnr", "auc") else word for word in metric.split("_"))
