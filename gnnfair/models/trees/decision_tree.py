"""The fair decision tree as a scikit-learn estimator."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from gnnfair.models.trees.binning import BinnedRows
from gnnfair.models.trees.estimator import FairClassifier, require_groups
from gnnfair.models.trees.growing import grow
from gnnfair.models.trees.rules import rules
from gnnfair.models.trees.settings import Criterion, FairCriterion, FairSign, TreeSettings
from gnnfair.models.trees.tree import Tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TreeClassifier(FairClassifier):
    """An estimator whose fit ends in one `Tree`."""

    _model_attribute = "tree_"
    _model_type = Tree
    tree_: Tree

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Return each row's leaf."""
        check_is_fitted(self)
        return self.tree_.apply(self._read_features(X))

    def rules(self) -> str:
        """Return the tree as text, with each leaf's decision and training rows."""
        check_is_fitted(self)
        return rules(self.tree_, self.columns_, self._negative_and_positive)

    def draw(self, max_depth: int = 4) -> "Figure":
        """Return a matplotlib figure of the top of the tree."""
        from gnnfair.models.trees.drawing import draw

        check_is_fitted(self)
        return draw(self.tree_, self.columns_, self._negative_and_positive, max_depth)

    def get_depth(self) -> int:
        check_is_fitted(self)
        return self.tree_.depth

    def get_n_leaves(self) -> int:
        check_is_fitted(self)
        return self.tree_.n_leaves


class FairDecisionTree(TreeClassifier):
    """CART whose impurity has a term for the gap between groups, and whose leaves narrow the tree's gap.

    `fair_param` runs from 0 to 1. With `fair_leaves=False` each leaf follows its majority, and
    `fair_sign="minus"` gives the tree of Villar Martos's thesis. The other settings are scikit-learn's, and
    at 0 so is the tree, ties aside.
    """

    def __init__(
        self,
        *,
        fair_param: float = 0.0,
        fair_criterion: FairCriterion = "fpr_diff",
        fair_sign: FairSign = "plus",
        fair_leaves: bool | None = None,
        criterion: Criterion = "gini",
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        class_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self.fair_param = fair_param
        self.fair_criterion = fair_criterion
        self.fair_sign = fair_sign
        self.fair_leaves = fair_leaves
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.class_weight = class_weight
        self.pos_label = pos_label

    def fit(self, X: Any, y: Any, *, sensitive: Any = None) -> Self:
        """`sensitive` is one column, or a frame of several. Only fitting needs it."""
        rows = self._read_training(X, y, sensitive)
        params = self._settings()
        weight = self._positive_weight(params.pop("class_weight"), rows.labels)
        settings = TreeSettings(**params, positive_weight=weight)
        require_groups(settings.fair_param, sensitive)
        self.tree_ = grow(BinnedRows.of(*rows, is_category=self.columns_.is_category), settings)
        return self
