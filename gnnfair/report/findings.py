"""Findings in plain sentences: who gets less of what, by how much, and what could have been missed."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from gnnfair.fairness import Audit, ConditionalParity, Finding, Gap
from gnnfair.fairness.auditing import NEEDS_LABELS
from gnnfair.fairness.columns import name_of
from gnnfair.fairness.findings import HEADLINES, by_harm
from gnnfair.fairness.inputs import FEWEST_PEOPLE
from gnnfair.fairness.metrics import RATIO, RESTATEMENTS
from gnnfair.report.names import METRIC_OF, measure_title, metric_title
from gnnfair.report.tables import Sentence, Table, finding, interval, table, text

STAR_NOTE = (
    "A * marks a finding: a gap between two groups that holds after correcting for everything that was "
    "compared. The interval beside a gap is for that gap alone."
)
MAX_SENTENCES = 8
_MAX_NAMES = 8
_BIN = re.compile(r"(<|>=)(-?[\d.]+)")
# Whose share each rate is. Other measures are not in percent.
_SHARES = {
    "base_rate": "The label is {} for",
    "selection_rate": "The model predicts {} for",
    "non_selection_rate": "The model does not predict {} for",
    "tpr": "Of people whose class is {}, the model finds",
    "fnr": "Of people whose class is {}, the model misses",
    "fpr": "Of people whose class is not {}, the model wrongly predicts it for",
    "precision": "Where the model predicts {}, it is right for",
    "accuracy": "The model is right for",
}


def who(attribute: Hashable, group: Hashable) -> str:
    """Write a group as a condition, such as "sex = f and age < 40"."""
    columns = str(attribute).split(" & ")
    values = group if isinstance(group, tuple) else name_of(group).split(" & ")
    if len(columns) == len(values) > 1:
        return _joined(map(who, columns, values), "and")
    attribute = f"column {attribute}" if str(attribute).isdigit() else attribute
    bounded = _BIN.fullmatch(name_of(group))
    return f"{attribute} {bounded[1]} {bounded[2]}" if bounded else f"{attribute} = {name_of(group)}"


def points(value: float) -> str:
    """Write a difference of rates, so that a small one does not read as none."""
    return f"{100 * value:.1f}" if value == 0 or abs(value) >= 0.0005 else f"{100 * value:.1g}"


def sized(gap: float, limits: tuple[float, float], kind: str = "95% interval") -> str:
    return f"{points(gap)} points ({kind} {points(limits[0])} to {points(limits[1])})"


def sentence(attribute: str, found: Finding, where: str = "", *, has_predictions: bool = True) -> Sentence:
    """Word one finding. `where` starts the sentence, as "With gcn on german" does."""
    measure = found.measure if has_predictions else found.measure.replace("selection", "base")
    one, other, rate = who(attribute, found.group), who(attribute, found.against), measure_title(measure)
    side = "lower" if found.value < found.against_value else "higher"
    claim = f"people with {one} have a {side} {rate} than people with {other}."
    if found.is_harm:
        claim = f"people with {one} are worse off than people with {other}, with a {side} {rate}."
    lead, kind = _after(claim, where, _setting(found)), "corrected 95% interval"
    size = f"{found.gap:.3f} ({kind} {interval(found.interval)})"
    opening, digits = "It is" if found.of_class is None else f"For class {found.of_class} it is", ".3f"
    if measure in _SHARES:
        opening, digits = _SHARES[measure].format(found.of_class), ".1%"
        size = size if found.metric == RATIO else sized(found.gap, found.interval, kind)
    return finding(
        lead,
        f"{opening} {found.value:{digits}} in group {name_of(found.group)} and "
        f"{found.against_value:{digits}} in group {name_of(found.against)}: "
        f"a {'ratio' if found.metric == RATIO else 'gap'} of {size}.",
    )


def no_finding(attribute: str, limits: Mapping[str, float], where: str = "") -> Sentence:
    """Say that these rates have no finding. `limits` has the upper limit of each one's gap."""
    lead = _after(
        f"by {attribute}, there is no finding in {_joined(map(measure_title, limits), 'or')}.", where
    )
    sizes = (
        f"{points(limit)} points" + f" in {measure_title(rate)}" * (len(limits) > 1)
        for rate, limit in limits.items()
    )
    return finding(lead, f"A gap of up to {_joined(sizes, 'or')} could have been missed.")


def of_audits(
    audits: Mapping[str, Audit],
    conditional: Mapping[str, ConditionalParity] | None = None,
    *,
    has_predictions: bool = True,
) -> Iterator[Sentence]:
    """Yield the findings in order of harm, then where there is none, then who was left out."""
    conditional = conditional or {}
    told = [(attribute, one) for attribute, result in audits.items() for one in _worth_a_sentence(result)]
    told += [(attribute, result.finding) for attribute, result in conditional.items() if result.finding]
    # The parts of the rows may have many findings, and must not crowd out those of the whole.
    ranked = by_harm(told, itemgetter(1))
    of_all_rows = [pair for pair in ranked if not pair[1].within][: MAX_SENTENCES // 2]
    shown = [*of_all_rows, *(pair for pair in ranked if pair not in of_all_rows)][:MAX_SENTENCES]
    for attribute, found in by_harm(shown, itemgetter(1)):
        yield sentence(attribute, found, has_predictions=has_predictions)
    if len(told) > MAX_SENTENCES:
        yield text(f"Further findings of this kind are in the tables: {len(told) - MAX_SENTENCES:,}.")
    for attribute, result in audits.items():
        yield from _the_rest(attribute, result, has_predictions)
    for attribute, within in conditional.items():
        yield from _beside_conditional(attribute, within)
    for attribute, result in audits.items():
        yield from left_out(attribute, result)


def _worth_a_sentence(result: Audit) -> list[Finding]:
    """Return the findings on who gets a decision or, without any, the leading one of the others."""
    every = result.findings
    return [one for one in every if one.metric in HEADLINES] or every[:1]


def _the_rest(attribute: str, result: Audit, has_predictions: bool) -> Iterator[Sentence]:
    every = result.findings
    told = {one.metric for one in _worth_a_sentence(result)}
    if others := [one.metric for one in every if one.metric not in (*told, *RESTATEMENTS)]:
        names = _joined(map(metric_title, dict.fromkeys(others)), "and")
        yield text(f"By {attribute}, the groups also differ in {names}.")
    gaps = {
        rate if has_predictions else "base_rate": result[metric]
        for rate, metric in METRIC_OF.items()
        if metric in HEADLINES and result[metric].reason != NEEDS_LABELS and not result[metric].finding
    }
    if limits := {rate: gap.interval[1] for rate, gap in gaps.items() if not gap.is_thin and not gap.reason}:
        yield no_finding(attribute, limits, f"With every {result.by_name} taken together" * bool(result.by))
    if thin := [rate for rate, gap in gaps.items() if gap.is_thin and not gap.reason]:
        lead = f"By {attribute}, there are too few people to compare in"
        rates = _joined(map(measure_title, thin), "or")
        yield finding(f"{lead} {rates}.", "A gap of any size could have been missed.")
    for rate, gap in gaps.items():
        if gap.reason:
            yield text(f"By {attribute}, the gap in {measure_title(rate)} is undefined, as {gap.reason}.")
    yield from _parts_without_findings(
        attribute, result, "selection_rate" if has_predictions else "base_rate"
    )


def _parts_without_findings(attribute: str, result: Audit, rate: str) -> Iterator[Sentence]:
    """A part that is too small to tell must not make the others seem so."""
    gaps = {name: part["statistical_parity"] for name, part in result.by.items() if not part.findings}
    limits = {name: gap.interval[1] for name, gap in gaps.items() if not (gap.is_thin or gap.reason)}
    if limits:
        yield finding(
            f"By {attribute}, there is no finding where {result.by_name} is {_names(list(limits))}.",
            f"A gap in {measure_title(rate)} of up to {points(max(limits.values()))} points could have been "
            "missed there.",
        )
    if thin := [name for name in gaps if name not in limits]:
        yield finding(
            f"By {attribute}, there are too few people to compare where {result.by_name} is {_names(thin)}.",
            "A gap of any size could have been missed there.",
        )


def _beside_conditional(attribute: str, result: ConditionalParity) -> Iterator[Sentence]:
    factors = _joined(map(str, result.proxies), "and")
    alike = f"Among people alike in {factors}"
    if math.isnan(result.gap):
        yield text(f"{alike}, the gap in selection rate by {attribute} is undefined, as {result.reason}.")
        return
    if not result.finding:
        yield no_finding(attribute, {"selection_rate": max(map(abs, result.interval))}, alike)
    elif result.finding.within:
        mean = points(abs(result.gap))
        yield text(
            f"Averaged over {factors}, the gap by {attribute} is {mean} points, which hides the finding."
        )
    elif result.is_reversed:
        yield text(f"Without regard to {factors}, the gap by {attribute} runs the other way.")
    if not result.is_representative:
        yield text(f"The strata that are large enough hold only {result.kept_share:.1%} of the data.")


def left_out(attribute: str, result: Audit) -> Iterator[Sentence]:
    if absent := result.absent_groups:
        yield text(
            f"Nobody here has {attribute} = {_names(absent)}, so the audit says nothing of them.", "yellow"
        )
    if small := result.small_groups:
        few = f"Fewer than {FEWEST_PEOPLE} people have {attribute} = {_names(small)}."
        if result.counts.squares or result.counts.units:
            few = (
                f"Allowing for weights and clusters, the rows with {attribute} = {_names(small)} are worth "
                f"fewer than {FEWEST_PEOPLE} people."
            )
        is_counted = result["statistical_parity"].is_thin
        yield text(f"{few} They are shown, and left out of the {'gaps and the ' * (not is_counted)}findings.")
    if result.dropped_rows:
        yield text(f"Rows left out of the figures by {attribute}: {result.dropped_rows:,}.")


def direction(result: Audit | ConditionalParity) -> Sentence:
    """Say what "worse off" rests on."""
    name, positive_is = result.positive_class, result.direction.positive_is
    if name is None:
        words = (
            "No class is taken as good or bad to get. A group is worse off if it is misclassified more often."
        )
    elif positive_is is None:
        words = (
            f"No group is called worse off, since {name} may be good or bad to get. "
            "Say which by giving --positive-is to audit, train or postprocess."
        )
    else:
        how = "less" if positive_is == "good" else "more"
        words = f"It is {positive_is} to get {name}, so a group that gets it {how} often is worse off."
        words += " Disparate impact compares the shares that do not get it." * (positive_is == "bad")
    return text(f"{words}\n")


def how_to_read(audits: Mapping[str, Audit]) -> Iterator[Sentence]:
    for result in list(audits.values())[:1]:
        meaning = "A finding is a gap that holds after correcting for everything that was compared."
        yield text(f"{meaning} {direction(result).plain.strip()}", "dim")


def collapse_warning(collapsed: bool) -> Iterator[Sentence]:
    if collapsed:
        words = "The model has collapsed: it gives nearly everyone one answer."
        yield text(f"{words} Small gaps do not make it fair.\n", "bold red")


def gap_cells(gap: Gap) -> list[float | str]:
    """Return the gap, its interval, and the group of any finding, with a star."""
    found, words = gap.finding, ""
    if found:
        side = "worse off" if found.is_harm else "lower" if found.value < found.against_value else "higher"
        words = f"{name_of(found.group)} {side}{f' in class {found.of_class}' * bool(gap.by_class)} *"
    return [gap.gap, interval(gap.interval), words]


def gap_table(
    headers: list[str], rows: Iterable[tuple[list[Any], Mapping[str, Gap]]], metrics: Sequence[str]
) -> Table:
    """Follow each row's own cells with those of each metric."""
    more = [words for name in metrics for words in (metric_title(name), "95% interval", "finding")]
    cells = ([*own, *(one for name in metrics for one in gap_cells(gaps[name]))] for own, gaps in rows)
    return table([*headers, *more], cells, words=(0, *range(len(headers) + 2, len(headers) + len(more), 3)))


def _setting(found: Finding) -> str:
    if found.within:
        return f"where {_joined((who(*pair) for pair in found.within.items()), 'and')}"
    return f"given the same {_joined(map(str, found.given), 'and')}" if found.given else ""


def _after(claim: str, *openings: str) -> str:
    words = ", ".join([*filter(None, openings), claim])
    return words[0].upper() + words[1:]


def _names(groups: list[Hashable]) -> str:
    more = [f"{len(groups) - _MAX_NAMES:,} others"] * (len(groups) > _MAX_NAMES)
    return _joined([*map(name_of, groups[:_MAX_NAMES]), *more], "or")


def _joined(names: Iterable[str], word: str) -> str:
    *first, last = names
    return f"{', '.join(first)} {word} {last}" if first else last
