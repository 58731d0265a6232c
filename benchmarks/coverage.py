"""Simulate how often the intervals cover the truth, and how often the scan finds bias in noise.

    python -m benchmarks.coverage [sizes] [metrics] [others] [weighted] [scan]

It prints the tables of docs/fairness-benchmarks.md. All the data is synthetic.
"""

import sys
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit, logit, ndtr

from gnnfair import fairness
from gnnfair.fairness.counts import Counts, tally
from gnnfair.fairness.metrics import metrics_of

GROUPS = (2, 3, 5, 10, 20)
SIZES = {"20": (20, 20), "100": (100, 100), "1,000": (1000, 1000), "20 to 5,000": (20, 5000)}
# The base rate, and the TPR and FPR of the least selected group.
REGIMES = {"middling": (0.5, 0.6, 0.3), "skewed": (0.3, 0.75, 0.1), "rare": (0.02, 0.3, 0.005)}
PATTERNS = {
    "parity": np.zeros,
    "two ends": lambda k: np.r_[0, np.full(k - 2, 0.5), 1],
    "two halves": lambda k: np.arange(k) >= k // 2,
    "even": lambda k: np.linspace(0, 1, k),
}


def cell_probabilities(n_groups, regime, pattern, shift=1.2):
    """Return [group, label, prediction], where the groups' log-odds of selection differ by up to `shift`."""
    base, tpr, fpr = REGIMES[regime]
    selected = expit(logit([fpr, tpr]) + shift * PATTERNS[pattern](n_groups)[:, None])
    return np.stack([1 - selected, selected], axis=-1) * np.array([1 - base, base])[:, None]


def group_sizes(n_groups, size):
    return np.geomspace(*SIZES[size], n_groups).round().astype(int)


def drawn_tables(probabilities, sizes, trials, rng):
    flat = probabilities.reshape(len(sizes), -1)
    return rng.multinomial(sizes, flat, (trials, len(sizes))).reshape(trials, *probabilities.shape)


def estimates(tables, squares=None, only=None):
    classes = list(range(tables.shape[-1]))
    metrics = metrics_of(Counts.of(tables, classes, squares), [1] if len(classes) == 2 else classes)
    return {name: one.worst(one.spreads()) for name, one in metrics.items() if only in (None, name)}


def outcomes(probabilities, tables, squares=None, only=None):
    """Return, by metric, whether each trial with a defined gap covers the truth, and its width."""
    truth, result = estimates(probabilities, only=only), {}
    for name, found in estimates(tables, squares, only).items():
        found, true_gap = found[~np.isnan(found.value)], truth[name].value
        result[name] = (
            (found.low - 1e-12 <= true_gap) & (true_gap <= found.high + 1e-12),
            found.high - found.low,
        )
    return result


def bootstrap_coverage(probabilities, sizes, rng, trials=200):
    """The percentile bootstrap of the largest minus the smallest selection rate."""
    rates = probabilities[..., 1].sum(axis=-1)
    seen = rng.binomial(sizes, rates, (trials, 1, len(sizes))) / sizes
    gaps = np.ptp(rng.binomial(sizes, seen, (trials, 500, len(sizes))) / sizes, axis=-1)
    low, high = np.quantile(gaps, [0.025, 0.975], axis=1)
    return np.mean((low <= np.ptp(rates)) & (np.ptp(rates) <= high))


def by_size(rng, trials=10_000):
    print(
        "| Groups | Rows a group | At parity | Away from it | Bootstrap at parity | Width | One known pair |"
    )
    print("|---|---|---|---|---|---|---|")
    for n_groups, size in product(GROUPS, SIZES):
        sizes, least = group_sizes(n_groups, size), defaultdict(list)
        for regime, pattern, order in product(REGIMES, PATTERNS, (1, -1)):
            cells = cell_probabilities(n_groups, regime, pattern)
            tables = drawn_tables(cells, sizes[::order], trials, rng)
            ((covered, widths),) = outcomes(cells, tables, only="statistical_parity").values()
            least[pattern == "parity"].append(covered.mean())
            if (regime, pattern, order) == ("middling", "two ends", 1):
                ends = cells[[0, -1], :, 1].sum(axis=-1)
                width, floor = widths.mean(), 2 * 1.96 * np.sqrt((ends * (1 - ends) / sizes[[0, -1]]).sum())
        naive = bootstrap_coverage(cell_probabilities(n_groups, "middling", "parity"), sizes, rng)
        shares = f"{min(least[True]):.1%} | {min(least[False]):.1%} | {naive:.0%}"
        print(f"| {n_groups} | {size} | {shares} | {width:.3f} | {floor:.3f} |", flush=True)


def plain_case(n_groups, size, regime, pattern, trials, rng):
    cells = cell_probabilities(n_groups, regime, pattern)
    return outcomes(cells, drawn_tables(cells, group_sizes(n_groups, size), trials, rng))


def weighted_case(n_groups, size, regime, pattern, trials, rng):
    """Positives are sampled at three times the others' rate, and the weights also scatter at random."""
    cells, boost = cell_probabilities(n_groups, regime, pattern), np.array([1.0, 3.0])
    sampled = cells * boost[:, None]
    sampled /= sampled.sum(axis=(1, 2), keepdims=True)
    tables = drawn_tables(sampled, group_sizes(n_groups, size), trials, rng)
    cell = np.repeat(np.arange(tables.size), tables.ravel())
    weights = rng.lognormal(0, 0.7, len(cell)) / boost[cell // 2 % 2]
    sums = (tally([cell], (tables.size,), weights, squared=x).reshape(tables.shape) for x in (False, True))
    return outcomes(cells, *sums)


def three_class_case(n_groups, size, regime, pattern, trials, rng):
    skill = logit(REGIMES[regime][1]) + 1.2 * PATTERNS[pattern](n_groups)
    right = expit(skill)[:, None, None]
    cells = np.where(np.eye(3), right, (1 - right) / 2) * np.array([0.5, 0.3, 0.2])[:, None]
    return outcomes(cells, drawn_tables(cells, group_sizes(n_groups, size), trials, rng))


def by_metric(rng, trials=4000):
    cases = {"Two classes": plain_case, "With weights": weighted_case, "Three classes": three_class_case}
    least = defaultdict(lambda: defaultdict(list))
    for (title, case), *setting in product(cases.items(), (2, 5, 20), SIZES, REGIMES, PATTERNS):
        for name, (covered, _) in case(*setting, trials, rng).items():
            if len(covered) >= trials / 4:
                least[name][title].append(covered.mean())
    print(f"| Metric | {' | '.join(cases)} |\n|---|---|---|---|")
    for name, row in least.items():
        print(f"| `{name}` | " + " | ".join(f"{min(row[title]):.1%}" for title in cases) + " |", flush=True)


def noise(rows, weighted, rng):
    return rng.lognormal(0, 0.7, rows) if weighted else None


def score_trial(n_groups, size, shift, base, rng, weighted=False):
    """Scores are binormal, so each group's true AUC and mean score are known."""
    apart = 1.0 + shift * PATTERNS["even"](n_groups)
    groups = np.repeat(np.arange(n_groups), size)
    y = rng.random(len(groups)) < base
    scores = ndtr(rng.normal(y * apart[groups]) - 0.5)
    errors = base * ndtr((apart - 0.5) / np.sqrt(2)) + (1 - base) * ndtr(-0.5 / np.sqrt(2)) - base
    result = fairness.audit(y, y_score=scores, sensitive=groups, sample_weight=noise(len(y), weighted, rng))
    truth = {"auc_parity": ndtr(apart / np.sqrt(2)), "calibration_parity": errors}
    return {
        name: (result[name].interval, gap_among_compared(result[name], one)) for name, one in truth.items()
    }


def gap_among_compared(gap, true_values):
    left_out = [group for group, _ in (*gap.empty, *gap.small * (not gap.is_thin))]
    return np.nan if gap.reason else np.ptp(np.delete(true_values, left_out))


def conditional_trial(n_groups, size, shift, base, rng, weighted=False, n_strata=8):
    """The groups sort into different strata, and the gap differs between the strata."""
    level, lean = np.linspace(-1.5, 1.5, n_strata)[:, None], PATTERNS["even"](n_groups)
    joint = np.exp(0.4 * level * (lean - 0.5))
    joint /= joint.sum()
    rates = expit(logit(base) + level + shift * lean * (1 + level))
    cell = rng.choice(joint.size, size * joint.size, p=joint.ravel())
    stratum, group = np.divmod(cell, n_groups)
    result = fairness.conditional_demographic_parity(
        rng.random(len(cell)) < rates.ravel()[cell],
        sensitive=group,
        given=stratum,
        sample_weight=noise(len(cell), weighted, rng),
        min_size=size // 3,
        reference=0 if n_groups == 2 else None,
    )
    kept = result.strata.index[result.strata["kept"]]
    truth = np.ptp(np.average(rates[kept], axis=0, weights=joint[kept].sum(axis=1)))
    return {"conditional parity": (result.interval, truth)}


def coverage_of(trial, trials, *setting):
    covered = defaultdict(list)
    for _ in range(trials):
        for name, ((low, high), truth) in trial(*setting).items():
            if not np.isnan(low):
                covered[name].append(low - 1e-12 <= truth <= high + 1e-12)
    return {name: np.mean(hits) for name, hits in covered.items() if len(hits) >= trials / 4}


def others(rng, trials=1000, weighted=False):
    least = defaultdict(lambda: defaultdict(list))
    for trial, n_groups, size, shift, base in product(
        (score_trial, conditional_trial), (2, 5, 20), (20, 200), (0, 1), (0.5, 0.05)
    ):
        for name, share in coverage_of(trial, trials, n_groups, size, shift, base, rng, weighted).items():
            least[name][n_groups].append(share)
    print("| Interval | 2 groups | 5 groups | 20 groups |\n|---|---|---|---|")
    for name, row in least.items():
        print(f"| {name} | " + " | ".join(f"{min(shares):.1%}" for shares in row.values()) + " |", flush=True)


def unbiased_scan(kind, rng, rows=400, replicates=99):
    features, p = rng.integers(4, size=(rows, 5)), rng.beta(2, 3, rows)
    y, scores, options = rng.random(rows) < p, p, {}
    if kind == "both directions":
        options = {"direction": "both"}
    elif kind == "three classes":
        scores = rng.dirichlet([2, 2, 2], rows)
        y = rng.multinomial(1, scores).argmax(axis=1)
    elif kind == "shifted scores, recalibrated":
        other = rng.beta(2, 3, rows)
        scores = expit(logit(p) + 1)
        options = {"calibration": (rng.random(rows) < other, expit(logit(other) + 1))}
    elif kind == "Poisson":
        y, scores, options = rng.poisson(5 * p), 5 * p, {"scoring": "poisson"}
    elif kind == "Gaussian":
        y, options = p + rng.normal(size=rows), {"scoring": "gaussian"}
    elif kind == "Gaussian, heavy tails":
        y, options = p + rng.standard_t(3, rows), {"scoring": "gaussian"}
    elif kind == "Berk-Jones":
        y, options = p + rng.normal(size=rows), {"scoring": "berk_jones", "alpha": 0.2}
    seed = int(rng.integers(1 << 30))
    return fairness.bias_scan(features, y, scores, replicates=replicates, restarts=2, seed=seed, **options)


SCANS = (
    *("Bernoulli", "both directions", "three classes", "shifted scores, recalibrated"),
    *("Poisson", "Gaussian", "Gaussian, heavy tails", "Berk-Jones"),
)


def false_alarms(rng, trials=2000):
    print("| Scan | p ≤ 0.05 |\n|---|---|")
    for kind in SCANS:
        share = np.mean([unbiased_scan(kind, rng, replicates=39).p_value <= 0.05 for _ in range(trials)])
        print(f"| {kind} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    parts = {"sizes": by_size, "metrics": by_metric, "others": others, "scan": false_alarms}
    parts["weighted"] = partial(others, weighted=True)
    for part in sys.argv[1:] or parts:
        parts[part](np.random.default_rng(0))
        print()
