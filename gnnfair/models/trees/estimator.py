"""What the fair trees share as scikit-learn estimators: reading rows, predicting, and being stored."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_is_fitted,
    check_random_state,
    column_or_1d,
    validate_data,
)

from gnnfair.errors import InputError, listing, require
from gnnfair.models.trees.columns import Columns, number_groups

if TYPE_CHECKING:
    from gnnfair.models.trees.profiler import Profiler

FORMAT = 1


class Training(NamedTuple):
    matrix: NDArray[np.float64]
    labels: NDArray[np.bool_]
    groups: NDArray[np.intp] | None


class FairClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier whose positive class is `pos_label`, by default the second of `classes_`.

    A subclass names the attribute that holds its fitted model, and the model's type.
    """

    _model_attribute: ClassVar[str]
    _model_type: ClassVar[Any]
    pos_label: Any
    __metadata_request__fit: ClassVar = {"sensitive": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._model_attribute)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        scores = self._score(self._read_features(X))
        return np.column_stack([1 - scores, scores] if self._positive else [scores, 1 - scores])

    def predict(self, X: Any) -> NDArray[Any]:
        is_positive = self.predict_proba(X)[:, self._positive] >= 0.5
        return self.classes_[np.where(is_positive, self._positive, 1 - self._positive)]

    @property
    def _positive(self) -> int:
        """The positive class's place in `classes_`, as it was when the model was fitted."""
        return self.classes_.tolist().index(self.pos_label_)

    @property
    def _negative_and_positive(self) -> list[Any]:
        return [self.classes_.tolist()[1 - self._positive], self.pos_label_]

    def _choose_positive(self) -> None:
        classes = self.classes_.tolist()
        require(
            self.pos_label is None or self.pos_label in classes,
            f"pos_label must be one of the classes {listing(classes)}, not {self.pos_label!r}.",
        )
        self.pos_label_ = classes[1 if self.pos_label is None else classes.index(self.pos_label)]

    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name != "pos_label"}

    def _score(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        return getattr(self, self._model_attribute).score(matrix)

    def to_data(self) -> dict[str, Any]:
        """Return the fitted estimator as what strict JSON can hold."""
        check_is_fitted(self)
        return {
            "format": FORMAT,
            "estimator": type(self).__name__,
            "params": {name: _plain(value) for name, value in self.get_params().items()},
            "positive": self.pos_label_,
            "classes": self.classes_.tolist(),
            "groups": [list(map(str, g)) if isinstance(g, tuple) else str(g) for g in self.groups_],
            "has_names": hasattr(self, "feature_names_in_"),
            "columns": self.columns_.to_data(),
            "model": getattr(self, self._model_attribute).to_data(),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Rebuild an estimator from `to_data`'s result. Its groups come back as text."""
        try:
            require(data["format"] == FORMAT, f"The model has format {data['format']}, not {FORMAT}.")
            require(
                data["estimator"] == cls.__name__, f"This is a {data['estimator']}, not a {cls.__name__}."
            )
            params = data["params"]
            self = cls(
                **params | {name: dict(v["pairs"]) for name, v in params.items() if isinstance(v, dict)}
            )
            self.classes_, self.columns_ = np.array(data["classes"]), Columns.from_data(data["columns"])
            self.pos_label_ = data.get("positive", data["classes"][1])
            self.groups_ = [tuple(group) if isinstance(group, list) else group for group in data["groups"]]
            self.n_features_in_ = len(self.columns_.names)
            if data["has_names"]:
                self.feature_names_in_ = np.array(self.columns_.names, object)
            setattr(self, cls._model_attribute, cls._model_type.from_data(data["model"]))
        except (KeyError, IndexError, TypeError) as error:
            raise InputError(f"The stored model is damaged: {error!r}.") from error
        return self

    @classmethod
    def from_profiler(cls, profiler: "Profiler", settings: Mapping[str, Any], groups: list[str]) -> Self:
        """Return a search's model as an estimator, with those of the `settings` that it has."""
        given = {**settings, "pos_label": profiler.classes[1]}
        return cls.from_data(
            {
                "format": FORMAT,
                "estimator": cls.__name__,
                "params": {name: _plain(given[name]) for name in cls().get_params().keys() & given},
                "positive": profiler.classes[1],
                "classes": sorted(profiler.classes),
                "groups": groups,
                "has_names": True,
                "columns": profiler.columns.to_data(),
                "model": profiler.model.to_data(),
            }
        )

    def _read_training(self, X: Any, y: Any, sensitive: Any) -> Training:
        """Check the rows, and set `columns_`, `classes_` and `groups_`."""
        self.__dict__.pop(
            self._model_attribute, None
        )  # if this fit fails, the last one's model no longer fits
        require(y is not None, f"{type(self).__name__} requires y to be passed, but the target y is None.")
        _require_aligned(X, y, sensitive)
        X = self._checked(X, reset=True)
        self.columns_ = Columns.of(X)
        labels = _as_labels(y, len(X))
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        require(
            len(self.classes_) == 2,
            f"Only binary classification is supported, and y has {len(self.classes_)} class"
            f"{'es' * (len(self.classes_) > 1)}: {listing(self.classes_)}.",
        )
        self._choose_positive()
        groups, self.groups_ = (None, []) if sensitive is None else number_groups(sensitive, len(X))
        return Training(self.columns_.encode(X), labels == self.pos_label_, groups)

    def _read_validation(self, X: Any, y: Any, sensitive: Any) -> Training:
        """Read further rows, with the classes and groups of the training rows."""
        _require_aligned(X, y, sensitive)
        matrix = self._read_features(X)
        labels = _as_labels(y, len(matrix))
        require(np.isin(labels, self.classes_).all(), "The validation rows have a class that training lacks.")
        if sensitive is None:
            return Training(matrix, labels == self.pos_label_, None)
        codes, groups = number_groups(sensitive, len(matrix))
        known = [*self.groups_, *(group for group in groups if group not in self.groups_)]
        return Training(matrix, labels == self.pos_label_, np.array([*map(known.index, groups)])[codes])

    def _read_features(self, X: Any) -> NDArray[np.float64]:
        return self.columns_.encode(self._checked(X, reset=False))

    def _checked(self, X: Any, *, reset: bool) -> Any:
        if isinstance(X, pd.DataFrame):
            require(X.size, f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns.")
        else:
            has_categories = not reset and self.columns_.is_category.any()
            X = check_array(X, dtype=object if has_categories else np.float64, ensure_all_finite=False)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _positive_weight(self, class_weight: Any, labels: NDArray[np.bool_]) -> float:
        if class_weight is None:
            return 1.0
        if class_weight == "balanced":
            return np.count_nonzero(~labels) / np.count_nonzero(labels)
        require(
            isinstance(class_weight, Mapping)
            and all(name in self.classes_.tolist() for name in class_weight)
            and all(isinstance(weight, Real) and float(weight) > 0 for weight in class_weight.values()),
            f"class_weight must be None, 'balanced', or weights above 0 for the classes "
            f"{listing(self.classes_)}, not {class_weight!r}.",
        )
        negative, positive = (class_weight.get(name, 1) for name in self._negative_and_positive)
        return positive / negative


def require_groups(fair_param: float, sensitive: Any, name: str = "sensitive") -> None:
    require(
        not fair_param or sensitive is not None,
        f"fair_param is {fair_param}, so fit needs {name}=groups. Inside a pipeline or a search, first call "
        "sklearn.set_config(enable_metadata_routing=True).",
    )


def seed_of(random_state: int | None) -> int:
    """None draws from NumPy's global generator, as in scikit-learn."""
    return int(check_random_state(None).randint(2**31 - 1)) if random_state is None else random_state


def _as_labels(y: Any, n_rows: int) -> NDArray[Any]:
    labels = column_or_1d(y, warn=True)
    require(len(labels) == n_rows, f"There are {n_rows:,} rows, but {len(labels):,} labels.")
    require(not pd.isna(labels).any(), "y is missing (NaN) in some rows. Leave them out.")
    return labels


def _require_aligned(*inputs: Any) -> None:
    indexes = [values.index for values in inputs if isinstance(values, pd.Series | pd.DataFrame)]
    require(
        all(index.equals(indexes[0]) for index in indexes),
        "X, y and sensitive have different indexes. Align them, or pass arrays to pair them by position.",
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):  # JSON would turn its keys into text
        return {"pairs": [[_plain(key), _plain(item)] for key, item in value.items()]}
    return value.item() if isinstance(value, np.generic) else value
