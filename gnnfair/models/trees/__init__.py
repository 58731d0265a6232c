"""Fair trees: scikit-learn estimators, over a core of plain arrays that needs no scikit-learn.

The core, for many fits on the same rows:

    columns = Columns.of(frame)
    rows = BinnedRows.of(columns.encode(frame), y, groups, is_category=columns.is_category)
    tree = grow(rows, TreeSettings(max_depth=8, fair_param=0.3))

`BoostingRows`, `BoostingSettings` and `boost` do the same for LightGBM.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gnnfair.models.trees.binning import BinnedRows as BinnedRows
    from gnnfair.models.trees.boosting import BoostingRows as BoostingRows
    from gnnfair.models.trees.boosting import Ensemble as Ensemble
    from gnnfair.models.trees.boosting import boost as boost
    from gnnfair.models.trees.columns import Columns as Columns
    from gnnfair.models.trees.decision_tree import FairDecisionTree as FairDecisionTree
    from gnnfair.models.trees.growing import grow as grow
    from gnnfair.models.trees.lgbm import FairLGBM as FairLGBM
    from gnnfair.models.trees.pruning import FairGeneticPruning as FairGeneticPruning
    from gnnfair.models.trees.settings import BoostingSettings as BoostingSettings
    from gnnfair.models.trees.settings import TreeSettings as TreeSettings
    from gnnfair.models.trees.tree import Tree as Tree

# Loaded on first use: scikit-learn takes a second to import, and `--help` needs only the settings.
_HOMES = {
    "BinnedRows": "binning",
    "BoostingRows": "boosting",
    "BoostingSettings": "settings",
    "Columns": "columns",
    "Ensemble": "boosting",
    "FairDecisionTree": "decision_tree",
    "FairGeneticPruning": "pruning",
    "FairLGBM": "lgbm",
    "Tree": "tree",
    "TreeSettings": "settings",
    "boost": "boosting",
    "grow": "growing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
