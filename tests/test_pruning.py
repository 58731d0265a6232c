from collections import deque
from itertools import combinations

import moocore
import numpy as np
import pytest
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from sklearn.utils.estimator_checks import check_estimator

from gnnfair import InputError, fairness
from gnnfair.evolution import evolve, survivors
from gnnfair.models.trees import BinnedRows, FairGeneticPruning, TreeSettings, grow
from gnnfair.models.trees.prunings import Prunings


def biased(n_rows, seed=0, n_groups=2):
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=n_rows)
    X = rng.normal(size=(n_rows, 4)) + np.outer(groups, [1, 0, 0, 0])
    return X, X[:, 0] + X[:, 1] + rng.normal(size=n_rows) > 0.5, groups


def prunings_of(n_groups=2, **settings):
    tree = grow(BinnedRows.of(*biased(600, 0, n_groups)), TreeSettings(**settings))
    rows = biased(300, 1, n_groups)
    return Prunings(tree, *rows, n_groups), rows


def cuts(genome):
    return genome[genome >= 0].tolist()


@pytest.mark.parametrize("n_objectives", [2, 3])
def test_the_survivors_are_those_of_pymoo(n_objectives):
    for seed in range(10):
        scores = np.random.default_rng(seed).random((120, n_objectives))
        theirs = RankAndCrowding().do(Problem(), Population.new(F=scores), n_survive=60, seed=0)
        ours = survivors(np.arange(120)[:, None], scores, 60)
        ranks, crowding = (theirs.get(name).astype(float) for name in ("rank", "crowding"))
        if np.isinf(crowding[ranks == ranks.max()]).all():
            continue  # which of a front's ends stay is chance
        assert sorted(ours.scores.tolist()) == sorted(theirs.get("F").tolist())
        assert ours.front_size == (ranks == 0).sum()


def test_an_undefined_score_is_never_on_the_front():
    scores = np.array([[0.0, np.nan], [0.5, 0.5], [0.5, 0.5], [0.9, 0.9]])
    kept = survivors(np.arange(4)[:, None], scores, 3)
    assert (kept.genomes.ravel().tolist(), kept.front_size) == ([1, 3, 0], 1)
    assert survivors(np.zeros((1, 1)), scores[:1], 3).front_size == 0


def test_bred_prunings_are_sound_and_their_counts_are_those_of_predicting():
    prunings, (X, y, groups) = prunings_of(3, positive_weight=2)
    rng, end = np.random.default_rng(0), prunings._end
    genomes = prunings.first(20, rng)
    assert cuts(genomes[0]) == []
    for _ in range(6):
        for genome, counted in zip(genomes, prunings.confusion(genomes), strict=True):
            own = cuts(genome)
            assert all(0 < cut < end[cut] - 1 for cut in own)
            assert all(end[earlier] <= later for earlier, later in combinations(own, 2))
            expected = np.zeros((3, 2, 2), int)
            np.add.at(expected, (groups, y.astype(int), prunings.tree(genome).predict(X).astype(int)), 1)
            assert (counted == expected).all()
        genomes = prunings.children(genomes, rng.integers(20, size=(10, 2)), rng)


def test_crossover_deals_out_the_parents_cuts():
    prunings, _ = prunings_of()
    rng = np.random.default_rng(0)
    parents = prunings.first(3, rng)[1:]
    twins = prunings.children(parents, np.tile([0, 1], (400, 1)), rng).reshape(400, -1)
    is_whole = [sorted(cuts(pair)) == sorted(cuts(parents.ravel())) for pair in twins]
    assert 0.42 < np.mean(is_whole) < 0.6  # neither of the two mutates in 49 cases of 100
    assert len(np.unique(twins[is_whole], axis=0)) > 100


def test_mutation_changes_about_three_children_in_ten():
    prunings, _ = prunings_of()
    rng = np.random.default_rng(0)
    parent = prunings.first(2, rng)[1:]
    children = prunings.children(parent, np.zeros((500, 2), int), rng)
    assert 0.24 < np.mean([cuts(child) != cuts(parent[0]) for child in children]) < 0.34


def test_the_search_finds_the_front_of_all_prunings():
    prunings, _ = prunings_of(max_depth=4)
    end = prunings._end

    def every(node):
        if end[node] == node + 1:
            return [[]]
        return [[node]] * bool(node) + [a + b for a in every(node + 1) for b in every(end[node + 1])]

    def score(genomes):
        counts = prunings.confusion(genomes)
        return np.column_stack([counts[:, :, 1, 0].sum(axis=1), counts[:, :, 0, 1].sum(axis=1)]).astype(float)

    truth = moocore.filter_dominated(score(np.array([a + [-1] * (8 - len(a)) for a in every(0)], np.int32)))
    found = deque(evolve(prunings, score, size=40, generations=100, seed=0), maxlen=1)[0].front()[1]
    assert found.tolist() == sorted(truth.tolist())


def test_the_estimators_front_is_what_an_audit_finds_and_fair_param_narrows_the_gap():
    (X, y, groups), (X_val, y_val, groups_val) = biased(1500), biased(1000, 1)
    gaps = []
    for fair_param in (0, 0.8):
        model = FairGeneticPruning(fair_param=fair_param, generations=40)
        model.fit(X, y, sensitive=groups, X_val=X_val, y_val=y_val, sensitive_val=groups_val)
        gaps.append(fairness.audit(y_val, model.predict(X_val), sensitive=groups_val)["fpr_parity"].gap)
    assert gaps[1] < gaps[0] / 2
    for tree, gmean_inv, fpr_diff in model.front_:
        guess = tree.predict(X_val)
        assert gmean_inv == pytest.approx(1 - np.sqrt(guess[y_val].mean() * (~guess[~y_val]).mean()))
        assert fpr_diff == pytest.approx(fairness.audit(y_val, guess, sensitive=groups_val)["fpr_parity"].gap)
    assert (FairGeneticPruning.from_data(model.to_data()).predict(X) == model.predict(X)).all()


def test_a_group_without_negatives_is_refused():
    X, y, groups = biased(200)
    with pytest.raises(InputError, match="negative validation row"):
        FairGeneticPruning(fair_param=0.5).fit(X, y | (groups == 1), sensitive=groups)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    check_estimator(FairGeneticPruning(population=8, generations=3))
