"""`gnnfair describe`."""

from dataclasses import asdict
from typing import Annotated

from gnnfair.cli.flags import Switch, flattened
from gnnfair.cli.output import file_progress
from gnnfair.cli.results import print_json, print_summary
from gnnfair.data_process.options import Source


def describe(
    data: str | None = None,
    /,
    *,
    label: str | None = None,
    sens_attr: tuple[str, ...] = (),
    unlabelled: str | None = None,
    bin: tuple[str, ...] = (),
    missing_values: tuple[str, ...] = (),
    with_feature: tuple[str, ...] = (),
    without_feature: tuple[str, ...] = (),
    json: Switch = False,
    source: Annotated[Source | None, flattened("Data", 1)] = None,
) -> None:
    """Show the bias that is in the data before any training.

    Parameters
    ----------
    data
        What --data takes.
    label
        The column to predict; by default the data's usual one.
    sens_attr
        The columns whose groups are compared; by default the data's usual ones.
    unlabelled
        The value that marks no label, as in train.
    bin
        How to cut a sensitive column into groups, as in train.
    missing_values
        Values of a sensitive column that mean no group, as in train.
    with_feature
        Columns to count as features, as in train.
    without_feature
        Columns not to count as features, as in train.
    json
        Print the description as JSON.
    """
    from gnnfair.report.data import data_summary
    from gnnfair.training import description

    with file_progress():
        found = description.describe(
            data or (source and source.data),
            label=label,
            sens_attr=sens_attr,
            unlabelled=unlabelled,
            bin=bin,
            missing_values=missing_values,
            with_feature=with_feature,
            without_feature=without_feature,
            **{name: value for name, value in asdict(source or Source()).items() if name != "data"},
        )
    if json:
        print_json(found.to_dict())
    else:
        print_summary(data_summary(found.to_dict()))
