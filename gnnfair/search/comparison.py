"""Methods side by side: their fronts on the test rows, over data sets and seeds."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.search import indicators
from gnnfair.search.fronts import strict
from gnnfair.search.objectives import bounded


@dataclass(frozen=True, eq=False)
class Comparison:
    objectives: list[str]
    results: pd.DataFrame
    """A row a data set and method: the seeds' mean hypervolume, and the average front's indicators."""
    points: pd.DataFrame
    """Every model of every front."""
    coverage: pd.DataFrame
    """The share of another method's average front that a method's equals or dominates."""
    average_fronts: dict[str, dict[str, NDArray]]
    """By data set and method."""

    @classmethod
    def of(cls, searches: Iterable[dict[str, Any]]) -> "Comparison":
        grouped: dict[str, dict[str, list[dict[str, Any]]]] = {}
        points = []
        for search in searches:
            grouped.setdefault(search["data"], {}).setdefault(search["method"], []).append(search)
            points += [
                {key: search[key] for key in ("data", "method", "seed")} | row for row in search["front"]
            ]
        results, coverage, averages = [], [], {}
        for data, methods in grouped.items():
            fronts = {method: list(map(_points, seeds)) for method, seeds in methods.items()}
            average = averages[data] = {method: indicators.average_front(fronts[method]) for method in fronts}
            for method, found in indicators.compare(average).items():
                volumes, seeds = pd.Series(map(indicators.hypervolume, fronts[method])), methods[method]
                results.append(
                    {"data": data, "method": method, "seeds": len(seeds)}
                    | {"hypervolume_mean": volumes.mean(), "hypervolume_sd": volumes.std()}
                    | {f"average_front_{name}": value for name, value in found.items()}
                    | {key: seeds[0][key] for key in ("population", "generations")}
                    | {"cpu_seconds": sum(search["cpu_seconds"] for search in seeds)}
                )
            coverage += [
                (data, method, other, indicators.coverage(average[method], average[other]))
                for method, other in permutations(average, 2)
            ]
        covered = pd.DataFrame(coverage, columns=["data", "method", "other", "coverage"])
        return cls(search["objectives"], pd.DataFrame(results), pd.DataFrame(points), covered, averages)

    def to_dict(self) -> dict[str, Any]:
        return strict({name: getattr(self, name).to_dict("records") for name in ("results", "coverage")})


def _points(search: dict[str, Any]) -> NDArray:
    values = [[row[name] for name in search["objectives"]] for row in search["front"]]
    return indicators.as_points(bounded(np.array(values, float), search["objectives"]))
