"""The settings that a search varies. A gene is a place in one setting's list of values."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pymoo.operators.crossover.sbx import cross_sbx
from pymoo.operators.mutation.pm import mut_pm

from gnnfair.checked import option_name
from gnnfair.errors import InputError, require

MAX_VALUES = 10_000
_STEPS = 100  # of a range that names no step
_DISTRIBUTION_INDEX = 5.0  # low, so that a child often lands some way from its parents
_WORDS = {"none": None, "true": True, "false": False}
_FORMS = "NAME=A,B,C or NAME=LOW:HIGH, which may end in :STEP or :log"


@dataclass(frozen=True)
class Space:
    values: Mapping[str, Sequence[Any]]
    starts: Sequence[Mapping[str, Any]] = ()
    """Settings that the first generation holds, as far as the values allow: usually the defaults."""

    def settings(self, genome: Iterable[int]) -> dict[str, Any]:
        return {name: values[gene] for (name, values), gene in zip(self.values.items(), genome, strict=True)}

    def first(self, size: int, rng: np.random.Generator) -> NDArray:
        genomes = rng.integers(self._sizes, size=(size, len(self.values)))
        for genome, start in zip(genomes, self.starts, strict=False):
            for place, (name, values) in enumerate(self.values.items()):
                if name in start and start[name] in values:
                    genome[place] = values.index(start[name])
        return genomes

    def children(self, genomes: NDArray, couples: NDArray, rng: np.random.Generator) -> NDArray:
        """Simulated binary crossover, then polynomial mutation of one gene a child on average."""
        # Half a step of room at each end gives the end values their share when genes are rounded.
        low, high, each = np.full(len(self.values), -0.5), self._sizes - 0.5, np.ones((len(couples), 1))
        parents = genomes[couples.T].astype(float)
        crossed = cross_sbx(
            parents, low, high, _DISTRIBUTION_INDEX * each, each / 2, each / 2, random_state=rng
        ).reshape(-1, len(low))
        index = np.full(len(crossed), _DISTRIBUTION_INDEX)
        rate = np.full(len(crossed), 1 / max(int((self._sizes > 1).sum()), 2))
        mutated = mut_pm(crossed, low, high, index, rate, False, random_state=rng)
        # A step between two or three choices is too long for that mutation, so these are drawn afresh.
        is_redrawn = (mutated != crossed) & (self._sizes <= 3)
        genes = np.where(is_redrawn, rng.integers(self._sizes, size=mutated.shape), mutated.round())
        return genes.clip(0, self._sizes - 1).astype(np.int64)

    @property
    def _sizes(self) -> NDArray:
        return np.array([len(values) for values in self.values.values()])


def steps(low: float, high: float, step: float) -> list[Any]:
    count = math.floor((high - low) / step + 1e-9) + 1
    require(count <= MAX_VALUES, f"--space: a setting may have {MAX_VALUES:,} values. Give a longer step.")
    return [round(low + step * place, 12) for place in range(count)]


def ladder(low: float, high: float, count: int = _STEPS) -> list[Any]:
    """Return values in equal ratios: whole numbers if both ends are."""
    values = np.geomspace(low, high, count).tolist()
    is_whole = isinstance(low, int) and isinstance(high, int)
    return sorted({round(value) if is_whole else float(f"{value:.3g}") for value in values})


def read_space(
    given: Mapping[str, Any] | Iterable[str] | str, fractional: Collection[str] = ()
) -> dict[str, list[Any]]:
    """Take names with their values, or texts such as max_depth=2:8.

    A range of a `fractional` setting has values between whole numbers, however its ends are written.

    >>> read_space(["criterion=gini,entropy", "fair-param=0:1:0.5"])
    {'criterion': ['gini', 'entropy'], 'fair_param': [0.0, 0.5, 1.0]}
    """
    space: dict[str, list[Any]] = {}
    for spelling, values in given.items() if isinstance(given, Mapping) else _pairs(given):
        name = option_name(spelling.strip())
        require(name not in space, f"--space names {name} twice. Give all its values at once.")
        space[name] = _values(values, name in fractional, has_ranges=name != "mitigation")
    for name, values in space.items():
        require(0 < len(values) <= MAX_VALUES, f"--space: {name} needs 1 to {MAX_VALUES:,} values.")
    return space


def _pairs(given: Iterable[str] | str) -> Iterator[tuple[str, str]]:
    for text in [given] if isinstance(given, str) else map(str, given):
        name, equals, values = text.partition("=")
        require(equals, f"--space takes {_FORMS}, not {text!r}.")
        yield name, values


def _values(given: Any, is_fractional: bool, *, has_ranges: bool) -> list[Any]:
    if isinstance(given, str):
        return (
            _range(given, is_fractional)
            if has_ranges and ":" in given
            else [read_value(word) for word in given.split(",") if word.strip()]
        )
    values = given if isinstance(given, Iterable) else [given]
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _range(text: str, is_fractional: bool) -> list[Any]:
    low, high, *rest = map(read_value, text.split(":"))
    numbers = [low, high, *(part for part in rest if part != "log")]
    if len(rest) > 1 or not all(type(part) in (int, float) and math.isfinite(part) for part in numbers):
        raise InputError(f"--space takes {_FORMS}, not {text!r}.")
    require(low < high, f"--space: in {text}, the first number must be the smaller.")
    if is_fractional:
        low, high = float(low), float(high)
    if rest == ["log"]:
        require(low > 0, f"--space: in {text}, log needs numbers above 0.")
        return ladder(low, high)
    step = rest[0] if rest else 1 if type(low) is type(high) is int else (high - low) / _STEPS
    require(step > 0, f"--space: in {text}, the step must be above 0.")
    return steps(low, high, step)


def read_value(word: str) -> Any:
    word = word.strip()
    for kind in (int, float):
        try:
            return kind(word)
        except ValueError:
            continue
    return _WORDS.get(word.lower(), word)
