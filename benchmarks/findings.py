"""Simulate how often an audit accuses a fair model, finds a real gap, and names the right group.

    python -m benchmarks.findings [fair] [power] [named]

It prints the tables of docs/fairness-benchmarks.md. All the data is synthetic. Where rows are independent
and have no scores, a trial draws the table of counts, and the audit takes those as weights.
"""

import sys
from functools import partial

import numpy as np
from scipy.special import expit

from gnnfair import fairness


def confusion(base=0.5, tpr=0.7, fpr=0.3):
    """Return the chances of [label, prediction]."""
    return np.array([[1 - fpr, fpr], [1 - tpr, tpr]]) * [[1 - base], [base]]


def of_classes(shares, right=0.6):
    shares = np.array(shares)
    return shares[:, None] * (right * np.eye(len(shares)) + (1 - right) * shares)


def counted(rng, tables, sizes):
    """Draw each group's counts from its table, or all from one. Return the groups, and the audit's inputs."""
    tables = np.broadcast_to(tables, (len(sizes), *np.shape(tables)[-2:]))
    counts = rng.multinomial(sizes, tables.reshape(len(sizes), -1)).reshape(tables.shape)
    groups, labels, predictions = cells = np.nonzero(counts)
    inputs = {"y_true": labels, "y_pred": predictions, "classes": range(tables.shape[-1])}
    return groups, inputs | {"sample_weight": counts[cells], "weights_are_counts": True}


def one_attribute(rng, tables, sizes, **options):
    groups, inputs = counted(rng, tables, sizes)
    return fairness.audit(sensitive=groups, **inputs, **options).findings


def several_attributes(rng, tables, sizes):
    """Audit three attributes of two groups each, and their eight intersections."""
    groups, inputs = counted(rng, tables, sizes)
    columns = np.column_stack(np.unravel_index(groups, (2, 2, 2)))
    audits = (fairness.audit(sensitive=one, n_audits=4, **inputs) for one in (*columns.T, columns))
    return [finding for result in audits for finding in result.findings]


def in_parts(rng, tables, sizes):
    """Audit two groups as a whole, within each job, and given the job."""
    cells, inputs = counted(rng, tables, sizes)
    jobs, groups = np.divmod(cells, 2)
    inputs |= {"sensitive": groups, "n_audits": 2}
    found = fairness.audit(by=jobs, **inputs).findings
    outcome, _ = inputs.pop("y_pred"), inputs.pop("y_true")
    within = fairness.conditional_demographic_parity(outcome, given=jobs, **inputs).finding
    return found + [within] * bool(within)


def scored(rng, sizes, *, shift=0.0, base=0.0, repeats=1, alike=0.0, weighted=False, **options):
    """Draw people with labels and scores. Group 0's scores are lowered by `shift`.

    A person has `repeats` rows on average, which have the share `alike` of their variance in common.
    """
    groups = np.repeat(np.arange(len(sizes)), sizes)
    people = np.repeat(np.arange(len(groups)), rng.geometric(1 / repeats, len(groups)))
    merit, error = (
        alike**0.5 * rng.normal(size=len(groups))[people] + (1 - alike) ** 0.5 * rng.normal(size=len(people))
        for _ in range(2)
    )
    return fairness.audit(
        merit + base > 0,
        y_score=expit(merit + base + error - shift * (groups[people] == 0)),
        sensitive=groups[people],
        cluster=people if repeats > 1 else None,
        sample_weight=rng.lognormal(0, 0.7, len(people)) if weighted else None,
        classes=[False, True],
        **options,
    ).findings


def vacancies(rng, n_vacancies):
    """One of four applicants gets each job, so one group's gain is the other's loss."""
    hired = rng.integers(4, size=(n_vacancies, 1)) == np.arange(4)
    vacancy, applicant = np.indices(hired.shape).reshape(2, -1)
    return fairness.audit(None, hired.ravel(), sensitive=applicant % 2, cluster=vacancy).findings


def own_metric(rng, sizes, base):
    """Only the metric of one's own is at risk here, beside the two that need no labels."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    metrics = {"mean": lambda y_true, y_score: y_score.mean()}
    scores = expit(base + 2 * rng.normal(size=len(groups)))
    return fairness.audit(y_score=scores, sensitive=groups, metrics=metrics).findings


USUAL, RARE = confusion(), confusion(0.02, 0.3, 0.005)
UNEQUAL = [1, 3, 12, 30, 100, 1000, 20_000]
FAIR = {
    "2 groups of 1,000": partial(one_attribute, tables=USUAL, sizes=[1000] * 2),
    "2 groups of 1,000, no labels": lambda rng: (
        fairness.audit(None, rng.random(2000) < 0.5, sensitive=np.arange(2000) % 2).findings
    ),
    "2 groups of 100,000": partial(one_attribute, tables=USUAL, sizes=[100_000] * 2),
    "2 groups of 30": partial(one_attribute, tables=USUAL, sizes=[30] * 2),
    "Groups of 30 and 20,000": partial(one_attribute, tables=confusion(0.2, 0.6, 0.05), sizes=[30, 20_000]),
    "7 groups, of 1 to 20,000": partial(one_attribute, tables=USUAL, sizes=UNEQUAL),
    "20 groups of 500": partial(one_attribute, tables=USUAL, sizes=[500] * 20),
    "A class of 2%, 2 groups of 5,000": partial(one_attribute, tables=RARE, sizes=[5000] * 2),
    "A class of 2%, groups of 1 to 20,000": partial(one_attribute, tables=RARE, sizes=UNEQUAL),
    "3 classes, 3 groups of 1,000": partial(
        one_attribute, tables=of_classes([0.5, 0.3, 0.2]), sizes=[1000] * 3
    ),
    "6 classes of 50% to 1%, groups of 1 to 20,000": partial(
        one_attribute, tables=of_classes([0.5, 0.25, 0.15, 0.06, 0.03, 0.01]), sizes=UNEQUAL
    ),
    "3 attributes and their intersections": partial(several_attributes, tables=USUAL, sizes=[500] * 8),
    "The same, very unequal": partial(several_attributes, tables=USUAL, sizes=[*UNEQUAL, 5000]),
    "By 5 jobs, and given the job": partial(
        in_parts,
        tables=[confusion(base) for base in np.repeat([0.1, 0.3, 0.5, 0.7, 0.9], 2)],
        sizes=[500] * 10,
    ),
    "Scores, 2 groups of 1,000": partial(scored, sizes=[1000] * 2),
    "Scores, a class of 5%, groups of 50 and 2,000": partial(scored, sizes=[50, 2000], base=-1.64),
    "Scores and sampling weights": partial(scored, sizes=[500] * 2, weighted=True),
    "40 people, with 10 equal rows each": partial(scored, sizes=[20] * 2, repeats=10, alike=1),
    "600 people, with 5 equal rows each": partial(scored, sizes=[300] * 2, repeats=5, alike=1),
    "600 people, with 5 similar rows each": partial(scored, sizes=[300] * 2, repeats=5, alike=0.5),
    "60 people, with 50 barely similar rows each": partial(scored, sizes=[30] * 2, repeats=50, alike=0.1),
    "500 vacancies, as clusters": partial(vacancies, n_vacancies=500),
    "A metric of one's own, groups of 20 and 500": partial(own_metric, sizes=[20, 500], base=-3),
}

# In each of these, group 0 is selected 10 points less often.
LOWER, HIGHER = confusion(0.5, 0.65, 0.25), confusion(0.5, 0.75, 0.35)
GAP_OF_TEN = {
    "Labels and predictions": partial(one_attribute, tables=[LOWER, HIGHER], sizes=[1000] * 2),
    "With scores too": partial(scored, sizes=[1000] * 2, shift=0.358),
    "One of 3 attributes, with their intersections": partial(
        several_attributes, tables=[LOWER] * 4 + [HIGHER] * 4, sizes=[250] * 8
    ),
}
GROUP_0_LOSES = {
    "2 groups of 200": partial(one_attribute, tables=[LOWER, HIGHER], sizes=[200] * 2),
    "One of 5 groups of 300": partial(one_attribute, tables=[LOWER] + [HIGHER] * 4, sizes=[300] * 5),
    "A group of 500, beside groups of 1 to 20,000": partial(
        one_attribute, tables=[LOWER] + [HIGHER] * 7, sizes=[500, *UNEQUAL]
    ),
    "A class of 2%, 3 groups of 5,000": partial(
        one_attribute, tables=[confusion(0.02, 0.15, 0.002), RARE, RARE], sizes=[5000] * 3
    ),
    "3 classes, one of 3 groups of 500": partial(
        one_attribute,
        tables=[of_classes([0.5, 0.3, 0.2], right) for right in (0.45, 0.6, 0.6)],
        sizes=[500] * 3,
    ),
    "900 people, with 5 similar rows each": partial(
        scored, sizes=[300] * 3, repeats=5, alike=0.5, shift=0.358
    ),
}


def accused(trial, n_trials, rng):
    """Return the share of audits with any finding."""
    return np.mean([bool(trial(rng)) for _ in range(n_trials)])


def found(trial, n_trials, rng):
    """Return the share of audits in which statistical parity has a finding about group 0."""
    hits = (
        any(one.metric == "statistical_parity" and one.group == 0 for one in trial(rng))
        for _ in range(n_trials)
    )
    return sum(hits) / n_trials


def rightly_named(trial, n_trials, rng):
    """Return the number of findings that call a group worse off, and the share of them about group 0."""
    options = {} if np.shape(trial.keywords.get("tables", USUAL))[-1] > 2 else {"positive_is": "good"}
    named = [one.group for _ in range(n_trials) for one in trial(rng, **options) if one.is_harm]
    return len(named), np.mean(np.equal(named, 0))


def main(parts, n_trials=2000):
    rng = np.random.default_rng(0)
    if "fair" in parts:
        print("| A fair model | Any finding |\n|---|---|")
        for name, trial in FAIR.items():
            print(f"| {name} | {accused(trial, n_trials, rng):.1%} |", flush=True)
    if "power" in parts:
        print("\n| A gap of 10 points | Found |\n|---|---|")
        for name, trial in GAP_OF_TEN.items():
            print(f"| {name} | {found(trial, n_trials, rng):.1%} |", flush=True)
    if "named" in parts:
        print("\n| One group is worse off | Findings | That name it |\n|---|---|---|")
        for name, trial in GROUP_0_LOSES.items():
            print(
                "| {} | {:,} | {:.1%} |".format(name, *rightly_named(trial, n_trials // 2, rng)), flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["fair", "power", "named"])
