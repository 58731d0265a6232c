"""Time a generation of 150 on Adult beside its baselines, and print the table of docs/pareto-results.md.

    python -m benchmarks.pareto ADULT_CSV [fdt] [fgp]

A generation is all of it: selection, crossover, mutation, fitting, scoring and survival.
Its time is the mean over a search of the default length, in one thread. The baselines take the children of
evenly spaced generations of that same search.
"""

import argparse
import time
from functools import partial

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from benchmarks.fairness_speed import beside, header, row, seconds
from gnnfair.evolution import evolve
from gnnfair.sweeps.runner import Runner
from gnnfair.sweeps.search.request import Request
from gnnfair.sweeps.search.searching import ScoreCache, Search

ADULT = {"label": "binary_income", "sens_attr": "Race", "with_feature": "Race", "without_feature": "income"}
SAMPLES, REPEATS = 5, 9


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def searched(file, model):
    """Return the family, the seconds of each generation, and some generations' children."""
    request = Request.of(file, model, ADULT | {"seed": 100})
    search, cache, ends = Search(request, request.load()), ScoreCache(), {}
    family, objectives = search.family, search.objectives
    list(
        evolve(family.variation, partial(family.scores, objectives=objectives), size=4, generations=2, seed=0)
    )
    ends[0] = time.process_time()
    search.run(
        cache,
        Runner(),
        keep=False,
        on_progress=lambda now: ends.setdefault(now.generation, time.process_time()),
    )

    broods = []

    def replayed(genomes):
        broods.append(genomes)
        if model == "fgp":
            return family.scores(genomes, objectives)
        return np.array([cache.scores[tuple(genome)] for genome in genomes.tolist()])

    list(evolve(family.variation, replayed, size=150, generations=search.generations, seed=search.seed))
    step = len(broods) // SAMPLES
    return family, np.diff(list(ends.values())), broods[step // 2 :: step]


def fair_tree(file):
    family, generations, broods = searched(file, "fdt")
    X, y, _ = family.rows("train")
    X = np.asfortranarray(X, np.float32)  # what scikit-learn would otherwise convert to at each fit

    def fit(genomes):
        for genome in genomes:
            settings = family.variation.settings(genome)
            del settings["fair_param"]
            DecisionTreeClassifier(class_weight={0: 1, 1: settings.pop("positive_weight")}, **settings).fit(
                X, y
            )

    theirs = np.mean([cpu_seconds(lambda brood=brood: fit(brood)) for brood in broods])
    row(
        "Fair tree",
        seconds(generations.mean()),
        "150 fits of scikit-learn's tree",
        beside(generations.mean(), theirs),
    )
    first = family.variation.first(150, np.random.default_rng(100))
    theirs = cpu_seconds(lambda: fit(first))
    row(
        "Fair tree, the first generation", seconds(generations[0]), "the same", beside(generations[0], theirs)
    )


def pruning(file):
    """A search lasts a fifth of a second, so it is repeated, and the repeat of the median ratio is shown."""
    pairs = sorted((pruning_pair(file) for _ in range(REPEATS)), key=lambda pair: pair[1] / pair[0])
    (ours, theirs), ends = pairs[REPEATS // 2], (pair[1] / pair[0] for pair in (pairs[0], pairs[-1]))
    baseline = "150 pruned trees, already built, predict the rows"
    row("Pruning", seconds(ours), baseline, beside(ours, theirs) + "; {:.0f}x to {:.0f}x".format(*ends))


def pruning_pair(file):
    family, generations, broods = searched(file, "fgp")
    X, y, groups = family.rows("val")
    cells, times = 4 * groups + 2 * y, []
    for brood in broods:
        trees, start = [family.variation.tree(genome) for genome in brood], time.process_time()
        counts = [np.bincount(cells + tree.predict(X), minlength=8) for tree in trees]
        times.append(time.process_time() - start)
        assert (np.reshape(counts, (-1, 2, 2, 2)) == family.variation.confusion(brood)).all()
    return generations.mean(), np.mean(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("adult")
    parser.add_argument("models", nargs="*", default=["fdt", "fgp"])
    options = parser.parse_args()
    header("One generation of 150", "gnnfair", "Baseline", "Its time")
    for name in options.models:
        {"fdt": fair_tree, "fgp": pruning}[name](options.adult)
