"""What an audit found, in plain sentences: who is worse off, by how much, and how sure that is."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from gnnfair.errors import listing
from gnnfair.fairness import Audit, ConditionalParity, Gap
from gnnfair.fairness.auditing import NEEDS_LABELS
from gnnfair.fairness.columns import name_of
from gnnfair.report.names import METRIC_OF, RATES_IN_FULL, metric_title
from gnnfair.report.tables import Sentence, Table, finding, interval, table, text

# Whose share each rate is.
_SHARES = {
    "selection_rate": "The model predicts {} for",
    "tpr": "Of people whose class is {}, the model finds",
    "fpr": "Of people whose class is not {}, the model wrongly predicts it for",
    "accuracy": "The model is right for",
}
_HEADLINES = {METRIC_OF[rate]: (RATES_IN_FULL[rate], words) for rate, words in _SHARES.items()}
_OF_LABELS = {"statistical_parity": (RATES_IN_FULL["base_rate"], "The label is {} for")}
_RESTATEMENTS = ("fnr_parity", "equalized_odds", "disparate_impact")


def is_clear(gap: Gap) -> bool:
    """Whether the interval leaves out parity."""
    return not gap.reason and not gap.interval[0] <= (1 if gap.is_ratio else 0) <= gap.interval[1]


def gap_cells(gap: Gap) -> list[float | str]:
    """Return the gap, its interval and who is worse off, with a star if that is clear."""
    worse_off = "" if gap.worse_off is None else name_of(gap.worse_off)
    return [gap.gap, interval(gap.interval), (worse_off + " *" * is_clear(gap)).strip()]


def gap_table(
    headers: list[str], rows: Iterable[tuple[list[Any], Mapping[str, Gap]]], metrics: Sequence[str]
) -> Table:
    """Follow each row's own cells with those of each metric."""
    more = [words for name in metrics for words in (metric_title(name), "95% interval", "worse off")]
    cells = ([*own, *(one for name in metrics for one in gap_cells(gaps[name]))] for own, gaps in rows)
    return table([*headers, *more], cells, words=(0, *range(len(headers) + 2, len(headers) + len(more), 3)))


def direction(result: Audit | ConditionalParity) -> Sentence:
    """Say what "worse off" and disparate impact rest on."""
    name = result.positive_class
    if name is None:
        words = "No class is taken as good or bad to get. To say so, give --positive-class and --positive-is."
    elif result.direction.is_assumed:
        words = f"This assumes that {name} is good to get. If it is bad, give --positive-is bad."
    elif result.direction.positive_is == "bad":
        words = f"It is bad to get {name}, so disparate impact compares the shares that do not."
    else:
        words = f"It is good to get {name}."
    return text(f"{words}\n")


def collapse_warning(collapsed: bool) -> Iterator[Sentence]:
    if collapsed:
        words = "The model has collapsed: it gives nearly everyone one answer."
        yield text(f"{words} Small gaps do not make it fair.\n", "bold red")


def of_audits(audits: Mapping[str, Audit], *, has_predictions: bool = True) -> Iterator[Sentence]:
    for attribute, result in audits.items():
        yield from _of_audit(attribute, result, _HEADLINES if has_predictions else _OF_LABELS)


def how_to_read(audits: Mapping[str, Audit]) -> Iterator[Sentence]:
    for result in list(audits.values())[:1]:
        less = "more" if result.direction.positive_is == "bad" else "less"
        errors = f"A group that gets it {less} often is worse off, even where it gets it by mistake."
        if result.direction.is_assumed:
            errors = "In error rates, more errors are taken as worse."
        words = [direction(result).plain.strip(), *[errors] * ("tpr" in result.rates)]
        yield text(f"{' '.join(words)} A gap is clear if its 95% interval leaves out parity.", "dim")


def who(attribute: str, group: Hashable) -> str:
    return f"{attribute} = {name_of(group)}"


def points(value: float) -> str:
    """Write a difference of rates, so that a small one does not read as none."""
    return f"{100 * value:.1f}" if value == 0 or abs(value) >= 0.0005 else f"{100 * value:.1g}"


def sized(gap: float, limits: tuple[float, float]) -> str:
    return f"{points(gap)} points (95% interval {points(limits[0])} to {points(limits[1])})"


def _of_audit(attribute: str, result: Audit, headlines: dict[str, tuple[str, str]]) -> Iterator[Sentence]:
    gaps = {name: result[name] for name in headlines if result[name].reason != NEEDS_LABELS}
    clear = sorted(filter(lambda name: is_clear(gaps[name]), gaps), key=lambda name: -gaps[name].gap)
    for name in clear:
        yield _clear_gap(attribute, gaps[name], *headlines[name])
    if unclear := {headlines[n][0]: gap for n, gap in gaps.items() if not gap.reason and n not in clear}:
        sizes = "; ".join(
            f"{sized(gap.gap, gap.interval)}{f' in {rate}' * (len(unclear) > 1)}"
            for rate, gap in unclear.items()
        )
        yield finding(
            f"By {attribute}, there is no clear gap in {_either(list(unclear))}.",
            f"The gap is {sizes}. That may be chance, and does not show that the rates are equal.",
        )
    for name, gap in gaps.items():
        if gap.reason:
            yield text(f"By {attribute}, the gap in {headlines[name][0]} is undefined, as {gap.reason}.")
    others = [n for n, gap in result.gaps.items() if is_clear(gap) and n not in (*headlines, *_RESTATEMENTS)]
    if others:
        names = listing(map(metric_title, others))
        yield text(f"By {attribute}, these gaps are clear{' too' * bool(clear)}: {names}.")
    if result.dropped_rows:
        yield text(f"Rows left out of the figures by {attribute}: {result.dropped_rows:,}.")


def _clear_gap(attribute: str, gap: Gap, rate: str, whose: str) -> Sentence:
    one = gap.lowest if gap.worse_off is None else gap.worse_off
    other = gap.highest if one == gap.lowest else gap.lowest
    of_class = f" for class {gap.of_class}" if gap.by_class else ""
    lead = f"People with {who(attribute, one)} are worse off in {rate}{of_class}."
    if gap.worse_off is None:
        lead = f"People with {who(attribute, one)} have the lowest {rate}{of_class}."
    return finding(
        lead,
        f"{whose.format(gap.of_class)} {gap.by_group[one]:.1%} in this group and {gap.by_group[other]:.1%} "
        f"with {who(attribute, other)}: a gap of {sized(gap.gap, gap.interval)}.",
    )


def of_conditional(attribute: str, result: ConditionalParity) -> Sentence:
    alike = f"Among people alike in {' & '.join(map(str, result.proxies))}"
    if math.isnan(result.gap):
        return text(f"{alike}, the gap in selection rate by {attribute} is undefined, as {result.reason}.")
    first, second = (who(attribute, group) for group in result.pair)
    low, high = result.interval
    verdict = "there is no clear gap" if low <= 0 <= high else "there is a clear gap"
    lead = f"{alike}, {verdict} in selection rate by {attribute}."
    if result.is_reversed:
        lead = f"{alike}, the order of the groups of {attribute} is reversed."
    details = [
        f"The rate of {first} minus that of {second} is {points(result.unconditional_gap)} points overall, "
        f"and {sized(result.pair_gap, result.pair_interval)} within strata."
    ]
    if len(result.by_group) > 2:
        details.append(f"The widest gap within strata is {sized(result.gap, result.interval)}.")
    if not result.is_representative:
        details.append(f"The strata that are large enough hold only {result.kept_share:.1%} of the data.")
    return finding(lead, " ".join(details))


def _either(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
