"""What `prepare` and `describe` print."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType, group

from gnnfair.report.tables import legend, table, text

if TYPE_CHECKING:
    from gnnfair.data_process.prepared import Prepared

_WHY_JD_DIFFERS = (
    "The study sampled 15% of the items and clicks, as --preset study does. It read item ids partly as text "
    "and partly as numbers, and we estimate that a third of its clicks therefore matched no item. "
    "They are kept here.\n"
)


@group()
def preparation_summary(result: "Prepared") -> Iterator[RenderableType]:
    tables = list(dict.fromkeys(step.table for step in result.steps))
    steps = sorted(result.steps, key=lambda step: tables.index(step.table))
    yield table(
        ["step", "dropped", "left"],
        (
            [f"{s.table} read", "", s.left] if s.reason == "read" else [f"  {s.reason}", s.dropped, s.left]
            for s in steps
        ),
    )
    if result.published:
        yield text("The input has the published size. Beside the CIKM 2022 study:", style="bold")
        yield table(
            ["", "here", "published", "difference"],
            (
                [name, ours, theirs, f"{ours - theirs:+,}"]
                for name, (ours, theirs) in result.published.items()
            ),
        )
        if result.origin.get("recipe") == "jd":
            yield text(_WHY_JD_DIFFERS)
    yield text(_counts(result.graph.counts()), style="bold")
    yield from legend(
        {name: names for name, names in result.graph.legend.items() if name in result.graph.users}
    )


@group()
def data_summary(found: Mapping[str, Any]) -> Iterator[RenderableType]:
    def named(column: str, value: object) -> str:
        meaning = found["legend"].get(column, {}).get(str(value))
        return "no group" if value is None else f"{value} ({meaning})" if meaning else str(value)

    label, classes = found["label"], found["classes"]
    yield text(found["name"], style="bold")
    yield text(_counts(found["counts"]))
    yield text(
        f"{label}: "
        + ", ".join(f"{count:,} of {named(label, name)}" for name, count in classes.items())
        + "\n"
    )
    for attribute, rows in found["groups"].items():
        yield text(f"Base rates of {label} by {attribute}", style="bold")
        yield table(
            [attribute, "users", "labelled", *(named(label, name) for name in classes)],
            (
                [named(attribute, r["group"]), r["users"], r["labelled"], *(r[f"share_{c}"] for c in classes)]
                for r in rows
            ),
        )
        yield text(f"Degree by {attribute}", style="bold")
        yield table(
            [attribute, "mean", "median", "share with none"],
            (
                [
                    named(attribute, r["group"]),
                    f"{r['mean_degree']:.1f}",
                    f"{r['median_degree']:g}",
                    r["isolated"],
                ]
                for r in rows
            ),
        )
    yield text("Homophily: the share of links between users who are alike", style="bold")
    yield table(
        ["", "observed", "by chance", "adjusted"],
        ([name, *row.values()] for name, row in found["homophily"].items()),
    )
    yield text("Guessing from one column alone", style="bold")
    yield table(
        ["of", "from", "balanced accuracy", ""],
        (
            [clue["target"], clue["column"], clue["balanced_accuracy"], _verdict(clue)]
            for clue in found["clues"]
        ),
        words=(0, 1, 3),
    )


def _verdict(clue: Mapping[str, Any]) -> str:
    if not clue["gives_away"]:
        return ""
    return "GIVES IT AWAY" if clue["is_feature"] else "would give it away; no feature"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
