"""`gnnfair apply`."""

from pathlib import Path
from typing import Literal

from gnnfair.cli.flags import Switch
from gnnfair.cli.output import complain
from gnnfair.cli.results import print_json


def apply(
    rule: Path,
    table: Path,
    /,
    *,
    out: Path,
    score: tuple[str, ...] = (),
    sens_attr: tuple[str, ...] = (),
    id: str | None = None,
    seed: int | None = None,
    missing_groups: Literal["error", "drop"] = "error",
    missing_values: tuple[str, ...] = (),
    json: Switch = False,
) -> None:
    """Decide new rows with a rule from postprocess.

    Parameters
    ----------
    rule
        A rule.json, or its directory.
    table
        A file with the same model's scores, and the groups.
    out
        The CSV file to write. It must not exist.
    score
        The columns of scores, if they have other names than in fitting.
    sens_attr
        The columns of the groups, likewise. Names that are not the rule's are paired by position.
    id
        The column that each person's draw is tied to, likewise.
    seed
        By default the rule's own, so that people keep the decisions that they had.
    missing_groups
        Refuse rows without a group, or leave their decisions empty. A rule that keeps them decides them.
    missing_values
        Groups that mean missing, such as Unknown. Their rows are treated as those that are dropped.
    json
        Print the file's name and number of rows as JSON.
    """
    options = dict(locals())
    from gnnfair.analysis import applying

    del options["json"]
    decided = applying.apply(**options)
    if json:
        print_json({"out": str(out), "rows": len(decided)})
    complain(f"Wrote {len(decided):,} rows to {out}")
