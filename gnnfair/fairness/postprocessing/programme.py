"""The linear programme of Hardt, Price and Srebro: mix ways of deciding, so that the groups' rates agree."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linprog

from gnnfair.errors import require
from gnnfair.fairness.estimates import Floats
from gnnfair.fairness.postprocessing.goal import Goal

ROUNDING = 1e-10
"""A share below this is the solver's noise."""
# HiGHS stops within 1e-7 of the optimum, whatever the scale of the costs.
_SCALE = 1e4
_TIED = 1e-8


@dataclass(frozen=True, eq=False)
class Optimum:
    values: Floats
    prices: Floats
    """What the cost would rise by if an equation's right side rose by one."""
    is_forced: NDArray
    """Whether a variable has this value in every optimum, as its reduced cost shows."""


@dataclass(frozen=True, eq=False)
class Programme:
    """Minimise costs @ x, where equations @ x = sides and x is within its bounds."""

    costs: Floats
    equations: Any
    sides: Floats
    bounds: Floats

    @classmethod
    def of(
        cls, goal: Goal, options: list[Floats], tolerance: float, choices: NDArray | None = None
    ) -> "Programme":
        """Take each group's [option, label, decision] tables. The first variables are the options' shares.

        The shares of each choice add up to 1, and by default a group makes one choice. The first equations
        say for each group and rate: rate = that rate's floor + a slack within the tolerance.
        """
        n_groups, n_rates = goal.rates.shape[:2]
        if choices is None:
            choices = np.repeat(np.arange(n_groups), [len(tables) for tables in options])
        n_options, n_slacks = len(choices), n_groups * n_rates
        rates = sparse.block_diag([goal.rates_of(tables, group).T for group, tables in enumerate(options)])
        floors = sparse.coo_array(np.tile(-np.eye(n_rates), (n_groups, 1)))
        sums = sparse.coo_array((np.ones(n_options), (choices, np.arange(n_options))))
        return cls(
            np.append(goal.cost(np.concatenate(options)), np.zeros(n_rates + n_slacks)),
            sparse.block_array([[rates, floors, -sparse.eye_array(n_slacks)], [sums, None, None]]),
            np.append(np.zeros(n_slacks), np.ones(sums.shape[0])),
            np.repeat([[0, np.inf], [-np.inf, np.inf], [0, tolerance]], [n_options, n_rates, n_slacks], 0),
        )

    def solve(self) -> Optimum:
        result = linprog(
            _SCALE * self.costs,
            A_eq=self.equations,
            b_eq=self.sides,
            bounds=self.bounds,
            method="highs-ds",
            options={"presolve": False},
        )
        require(result.success, f"The solver found no rule: {result.message}")
        reduced_costs = result.lower.marginals + result.upper.marginals
        return Optimum(result.x, result.eqlin.marginals / _SCALE, np.abs(reduced_costs) > _TIED)

    def among_optima(self, costs: Floats) -> "Programme":
        """Return the programme that breaks this one's ties by other costs."""
        best = self.solve()
        bounds = np.where(best.is_forced[:, None], best.values[:, None], self.bounds)
        return replace(self, costs=np.pad(costs, (0, len(bounds) - len(costs))), bounds=bounds)

    def with_excess(self, forms: Any) -> "Programme":
        """Add two variables for each row of `forms`: how far forms @ x is above 0, and how far below."""
        n_forms, parts = forms.shape[0], sparse.eye_array(forms.shape[0])
        return Programme(
            np.pad(self.costs, (0, 2 * n_forms)),
            sparse.block_array([[self.equations, None, None], [forms, -parts, parts]]),
            np.pad(self.sides, (0, n_forms)),
            np.vstack([self.bounds, np.tile([0, np.inf], (2 * n_forms, 1))]),
        )


def shares_by_group(best: Optimum, options: list[Floats]) -> list[Floats]:
    ends = np.cumsum([len(tables) for tables in options])
    return [without_noise(shares) for shares in np.split(best.values, ends)[:-1]]


def without_noise(shares: Floats) -> Floats:
    """Make the last axis add up to 1, with exact zeros."""
    shares = np.where(shares > ROUNDING, shares, 0)
    return shares / shares.sum(axis=-1, keepdims=True)
