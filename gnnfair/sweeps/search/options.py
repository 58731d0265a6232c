"""What a search aims at, and how long it goes on."""

from dataclasses import dataclass

from gnnfair.checked import Checked
from gnnfair.runs.fronts import USUAL

DEFAULT_MODEL = "fdt"
# Population and generations, by what one model costs.
_BUDGETS = {"dt": (150, 50), "fdt": (150, 50), "fgp": (150, 300), "flgbm": (40, 10)}
_NETWORK_BUDGET = (12, 5)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Checked):
    objectives: tuple[str, ...] = USUAL
    """What to minimise: gmean_inv, accuracy_inv, balanced_accuracy_inv, macro_f1_inv, auc_inv, fpr_diff,
    or any metric of an audit."""
    population: int | None = None
    """Models in a generation: by default 150 trees, 40 ensembles or 12 networks."""
    generations: int | None = None
    """By default 50 of trees, 300 of prunings, 10 of ensembles or 5 of networks."""
    seed: int = 42
    """Sets the split and the search, whatever the number of workers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("population", 2, 10_000)
        self.require_range("generations", 1, 1_000_000)
        self.require_range("seed", 0, 2**32 - 1)

    def budget(self, model: str) -> tuple[int, int]:
        population, generations = _BUDGETS.get(model, _NETWORK_BUDGET)
        return self.population or population, self.generations or generations
