"""Each analysis's options. One class gives a command its flags, and its function its keywords and help."""

import inspect
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeAlias, TypeVar, overload

if TYPE_CHECKING:  # Python takes more forms than can be typed after a flag
    Name: TypeAlias = str | int | None
    Names: TypeAlias = str | int | Iterable[str | int]
    Value: TypeAlias = Hashable
    Values: TypeAlias = Hashable | Iterable[Hashable]
    Pairs: TypeAlias = str | Sequence[Any] | Mapping[Any, Any]
    Out: TypeAlias = str | os.PathLike[str] | None
    Data: TypeAlias = Any
    Metrics: TypeAlias = Pairs | Callable[..., float]
else:
    Name = Value = Data = str | None
    Names = Values = Pairs = Metrics = tuple[str, ...]
    Out = Path | None

_Keywords = ParamSpec("_Keywords")
_First = TypeVar("_First")
_Second = TypeVar("_Second")
_Result = TypeVar("_Result")
_PARAMETERS = "Parameters\n----------\n"


class _Decorator(Protocol[_Keywords]):
    """What tells an editor the keywords of a function with one source, or two."""

    @overload
    def __call__(
        self, function: Callable[[_First, Any], _Result]
    ) -> Callable[Concatenate[_First, _Keywords], _Result]: ...
    @overload
    def __call__(
        self, function: Callable[[_First, _Second, Any], _Result]
    ) -> Callable[Concatenate[_First, _Second, _Keywords], _Result]: ...


def with_keywords(kind: Callable[_Keywords, Any]) -> _Decorator[_Keywords]:
    """Turn `function(source, options)` into one whose keywords, and their help, are the fields of `kind`."""

    def decorate(function: Callable[..., Any]) -> Any:
        own = inspect.signature(function)
        *sources, _ = own.parameters.values()
        signature = own.replace(parameters=[*sources, *inspect.signature(kind).parameters.values()])

        @wraps(function)
        def call(*positional: Any, **keywords: Any) -> Any:
            given = signature.bind(*positional, **keywords).arguments
            leading = [given.pop(source.name) for source in sources]
            return function(*leading, kind(**given))  # type: ignore[call-arg]

        keywords = (inspect.getdoc(kind) or "").partition(_PARAMETERS)[2]
        call.__doc__ = (inspect.getdoc(function) or "").replace("\n\nReturns\n", f"\n{keywords}\n\nReturns\n")
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """What to audit.

    Parameters
    ----------
    label
        The table's column of true classes. Parity needs none.
    prediction
        The table's column of predicted classes.
    score
        The table's column of scores for the positive class, or a column for each class.
    sens_attr
        The columns whose groups are compared, each on its own. By default a run's own.
    intersect
        Also compare the intersections of those columns.
    reference
        For each of those columns, a group to set every other against.
    bin
        COLUMN=30,50 or COLUMN=q4. Cut a quantity such as age into groups, at these values or in quartiles.
    by
        Repeat the audit for each value of this column, such as the job or the year, under one correction.
    cluster
        The unit that repeats, whose rows are not independent. By default the id, if ids repeat; or none.
    graph
        The users' graph, as train's data. It adds the gaps by degree and by the neighbours' groups, and
        supplies any column that the table lacks.
    id
        The table's column of ids; by default id, if there is one.
    metrics
        Your own metrics, as module:function; in Python also functions, or a dict of them. Each takes a
        group's labels and its predictions, or its scores if the second parameter has a name like y_score.
    seed
        Of the bootstrap for your own metrics.
    given
        Factors for conditional demographic parity. On a run, or with a graph, degree is one.
    categorical
        Columns whose numbers are codes, and so are not put in bins.
    bins
        The bins of a numeric factor; 0 for none. By default 10, if it has over 20 values.
    min_size
        Skip a stratum with fewer rows of any group.
    min_group_size
        Leave out a group with fewer rows. One of under ten people is shown, and decides nothing.
    threshold
        A score of this or more is a positive prediction; by default 0.5, or a run's own.
    positive_class
        By default 1, yes or True, or else the later of two classes in sorted order. A run has its own.
    positive_is
        Whether the positive class is good or bad to get; by default a run's own. Without it nobody is
        called worse off.
    weight
        A column of sampling weights. By default a repair's own, which none turns off.
    weights_are_counts
        Each weight is the number of people that its row stands for.
    missing_groups
        Refuse rows without a group or factor (the default, or a run's own), drop them, or keep them as one.
    missing_values
        Groups that mean missing, such as Unknown. Their rows are dropped, unless missing groups are kept.
    unlabelled
        Leave out rows with this label or a blank one. Give blank for only those, or none if -1 is a class.
    split
        Which rows of a table with a split column to take, or all. By default the last of train, val and test.
    fail_above
        METRIC=X. The audit fails, and the command exits with 1, if that gap is above X or cannot be told.
    fail_below
        disparate_impact=X. Likewise, if that ratio is below X.
    out
        Also write a report: this .html file, or report.html in this folder.
    csv
        Also write each group's count, selection rate and impact ratio to this file. It must not exist.
    """

    label: Name = None
    prediction: Name = None
    score: Names = ()
    sens_attr: Names = ()
    intersect: bool = False
    reference: Values = ()
    bin: Pairs = ()
    by: Names = ()
    cluster: Name = None
    graph: Data = None
    id: Name = None
    metrics: Metrics = ()
    seed: int = 0
    given: Names = ()
    categorical: Names = ()
    bins: int | None = None
    min_size: int = 30
    min_group_size: int | None = None
    threshold: float | None = None
    positive_class: Value = None
    positive_is: Literal["good", "bad"] | None = None
    weight: Name = None
    weights_are_counts: bool = False
    missing_groups: Literal["error", "drop", "keep"] | None = None
    missing_values: Values = ()
    unlabelled: Value = None
    split: str | None = None
    fail_above: Pairs = ()
    fail_below: Pairs = ()
    out: Out = None
    csv: Out = None


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """What to scan.

    Parameters
    ----------
    label
        The table's column of outcomes.
    score
        The table's column of probabilities for the positive class, or a column for each class.
    features
        The columns that describe subgroups. By default a run's attributes and degree.
    direction
        over finds scores above the outcomes, and under scores below them.
    penalty
        Taken off the score for each value listed; by default 0.5, and 0 for a given subgroup.
    restarts
        More of them search more widely.
    replicates
        The redraws behind the p-value; 0 skips it.
    seed
        Of the restarts and redraws.
    top
        Report up to this many subgroups, each among the rows that the earlier ones leave.
    subgroup
        COLUMN=VALUE, once for each value; in Python also a dict. Score this subgroup, and do not search.
    scoring
        bernoulli for classes, poisson for counts, gaussian for amounts, or berk-jones.
    alpha
        For berk-jones, the share of hits that is expected.
    categorical
        Features whose numbers are codes, and so are not put in bins.
    bins
        The bins of a numeric feature; 0 for none. By default 10, if it has over 20 values.
    cluster
        The unit that repeats, of which one row is scanned. By default the id, if ids repeat; or none.
    recalibrate
        Recalibrate a run's scores on its validation users first, as is the default.
    positive_class
        By default 1, yes or True, or else the later of two classes in sorted order. A run has its own.
    missing_groups
        Refuse rows with a blank feature (the default for a table), drop them, or keep the blank as a value.
    missing_values
        Values of a feature that mean missing, such as Unknown. They count as blanks, which are then dropped.
    bin
        COLUMN=30,50 or COLUMN=q4. Cut a quantity such as age into bins, at these values or in quartiles.
    unlabelled
        Leave out the rows with this label or a blank one. Give blank for only those.
    split
        Which rows of a table with a split column to take, or all. By default the last of train, val and test.
    out
        Also write a report: this .html file, or report.html in this folder.
    """

    label: Name = None
    score: Names = ()
    features: Names = ()
    direction: Literal["over", "under", "both"] = "over"
    penalty: float | None = None
    restarts: int = 10
    replicates: int = 999
    seed: int = 0
    top: int = 1
    subgroup: Pairs = ()
    scoring: Literal["bernoulli", "poisson", "gaussian", "berk-jones"] = "bernoulli"
    alpha: float | None = None
    categorical: Names = ()
    bins: int | None = None
    cluster: Name = None
    recalibrate: bool | None = None
    positive_class: Value = None
    missing_groups: Literal["error", "drop", "keep"] | None = None
    missing_values: Values = ()
    bin: Pairs = ()
    unlabelled: Value = None
    split: str | None = None
    out: Out = None


@dataclass(frozen=True, kw_only=True)
class PostprocessOptions:
    """What to repair.

    Parameters
    ----------
    out
        The run directory to write, with rule.json and report.html. It must not exist. The command needs it.
    constraint
        equalized-odds, equal-opportunity, statistical-parity, fpr-parity or overall-accuracy-equality.
    tolerance
        The gap that may remain on the fitting rows, from 0 to 1.
    bins
        Choose a probability for each quantile bin of the score, in place of mixing thresholds.
    deterministic
        One threshold a group, and no chance. If none that are useful meet the tolerance, it is exceeded.
    objective
        accuracy or balanced-accuracy. Without it or a cost, errors weigh as they do in the model's own
        decisions.
    false_positive_cost
        What a false positive costs.
    false_negative_cost
        What a false negative costs.
    sens_attr
        The columns whose intersections are the groups. By default a run's own.
    weight
        A column of sampling weights.
    missing_groups
        Refuse rows without a group (the default, or a run's own), drop them, or keep them as one.
    missing_values
        Groups that mean missing, such as Unknown. Their rows are dropped, unless missing groups are kept.
    bin
        COLUMN=30,50 or COLUMN=q4. Cut a quantity such as age into groups, at these values or in quartiles.
    categorical
        Sensitive columns whose numbers are codes, and no quantity.
    min_group_size
        A group with fewer fitting rows is left out of the fit, and keeps the model's decisions. By default
        10, if two larger groups remain.
    seed
        Of the draws, and of a table's random split. By default the draws use a key made from the fitting
        rows, which nobody can guess.
    label
        The table's column of true classes.
    score
        The table's column of scores for the positive class, or a column for each class.
    prediction
        The table's column of the model's own decisions. By default they come from the threshold.
    threshold
        Before the repair, a score of this or more is positive; by default 0.5.
    positive_class
        By default 1, yes or True, or else the later of two classes in sorted order.
    positive_is
        Whether the positive class is good or bad to get; by default a run's own.
    unlabelled
        Only decide the rows with this label or a blank one. Give blank for only those.
    id
        The table's column that each person's draw is tied to; by default id, if there is one.
    test_share
        The share of a table's rows to hold out at random. By default its split column decides, or else 0.3.
    """

    out: Out = None
    constraint: str = "equalized-odds"
    tolerance: float = 0.0
    bins: int | None = None
    deterministic: bool = False
    objective: str | None = None
    false_positive_cost: float | None = None
    false_negative_cost: float | None = None
    sens_attr: Names = ()
    weight: Name = None
    missing_groups: Literal["error", "drop", "keep"] | None = None
    missing_values: Values = ()
    bin: Pairs = ()
    categorical: Names = ()
    min_group_size: int | None = None
    seed: int | None = None
    label: Name = None
    score: Names = ()
    prediction: Name = None
    threshold: float | None = None
    positive_class: Value = None
    positive_is: Literal["good", "bad"] | None = None
    unlabelled: Value = None
    id: Name = None
    test_share: float | None = None


@dataclass(frozen=True, kw_only=True)
class ApplyOptions:
    """Where a rule finds its columns.

    Parameters
    ----------
    out
        The CSV file to write. It must not exist. The command needs it.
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
    """

    out: Out = None
    score: Names = ()
    sens_attr: Names = ()
    id: Name = None
    seed: int | None = None
    missing_groups: Literal["error", "drop"] = "error"
    missing_values: Values = ()
