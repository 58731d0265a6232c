"""`gnnfair pareto`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from cyclopts import Parameter

from gnnfair.checked import flag
from gnnfair.cli.flags import Switch, read_config
from gnnfair.cli.output import file_progress, print_error
from gnnfair.cli.results import print_json, print_summary
from gnnfair.config import RUNS
from gnnfair.errors import listing, require

NO_MODEL_MEETS_THE_BOUND = 1
_SECONDS_BETWEEN_LINES = 10


def pareto(
    data: str | None = None,
    *,
    model: tuple[str, ...] = (),
    label: str | None = None,
    sens_attr: tuple[str, ...] = (),
    out: Path | None = None,
    objectives: tuple[str, ...] = (),
    max_gap: float | None = None,
    space: tuple[str, ...] = (),
    population: int | None = None,
    generations: int | None = None,
    seed: int | None = None,
    split: str | None = None,
    with_feature: tuple[str, ...] = (),
    without_feature: tuple[str, ...] = (),
    positive_class: str | None = None,
    unlabelled: str | None = None,
    id: str | None = None,
    mitigation: tuple[str, ...] = (),
    against: tuple[Path, ...] = (),
    config: Path | None = None,
    study: Path | None = None,
    jobs: int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    download: Switch = False,
    json: Switch = False,
    **settings: Annotated[list[str], Parameter(show=False)],
) -> None:
    """Find the models that trade error against unfairness best.

    Any other flag fixes a setting: a tree's, such as --max-depth 4, or any of `gnnfair train`.

    Parameters
    ----------
    data
        A table, or a graph as train's --data names one. With --study, the folder of its files.
    model
        dt (a plain tree), fdt (a fair tree, the default), fgp (prunings), flgbm (Fair LightGBM), or any
        network of train.
    label
        The column to predict.
    sens_attr
        The column of the groups. With several, the groups are their intersections.
    out
        The front's directory; by default a new one under runs/.
    objectives
        What to minimise; by default gmean_inv fpr_diff. Also accuracy, balanced_accuracy, macro_f1, auc and
        every metric of an audit, or your own as module:function.
    max_gap
        Pick the best model whose gap on the validation rows is at most this. Exits with 1 if there is none.
    space
        Settings to vary, each as NAME=A,B,C or NAME=LOW:HIGH, which may end in :STEP or :log.
    population
        Models in a generation; by default 150 trees, 40 ensembles or 12 networks.
    generations
        By default 50 of trees, 300 of prunings, 10 of ensembles or 5 of networks.
    seed
        Sets the split and the search, whatever the number of workers; by default 42.
    split
        A column that says train, val or test for each row.
    with_feature
        A column that the model may read though it is left out by default, such as a sensitive one.
    without_feature
        A column that the model may not read.
    positive_class
        The positive one of two classes; by default the later in sorted order.
    unlabelled
        The value that, like an empty cell, marks no label.
    id
        A table's column of ids, which is no feature; by default id, uid, user_id or userid.
    mitigation
        A network's mitigations, whose strengths are searched; by default penalty.
    against
        Other fronts of the same test rows, to compare with.
    config
        A TOML, YAML or JSON file of these options. Flags win.
    study
        A config of many searches: models on tables, over seeds. --model keeps only some of its models.
    jobs
        How many workers run at once; by default as many as fit, and none for single trees.
    threads
        Threads for each worker.
    cluster
        Run on the Ray cluster at HOST:PORT, or at auto on one of its nodes.
    device
        cpu, or cuda:N for one card. By default a network's runs spread over all GPUs.
    download
        Fetch a named data set that is not in the cache.
    json
        Print the result as JSON.
    """
    options = {
        name: value for name, value in locals().items() if value not in (None, ()) and value is not False
    }
    for name in ("settings", "config", "study", "json"):
        options.pop(name, None)

    with redirect_stdout(sys.stderr), _progress() as show:
        if study:
            require(not config, "Give --study or --config, not both.")
            result, blocks, place = _study(study, options | settings, show)
        else:
            from_file = read_config(str(config)) if config else {}
            result, blocks, place = _search(from_file | options, settings, show)
    if json:
        print_json(result.to_dict())
    else:
        print_summary(*blocks)
    print_error(f"Saved the {'study' if study else 'front'} in {place}")
    if not study and result.facts["max_gap"] is not None and result.facts["pick"] is None:
        sys.exit(NO_MODEL_MEETS_THE_BOUND)


Show = Callable[[int, int, str], None]


def _search(options: dict[str, Any], settings: dict[str, list[str]], show: Show) -> tuple[Any, Any, Any]:
    from gnnfair.report import fronts
    from gnnfair.sweeps.pareto import DEFAULT_MODEL, find_front
    from gnnfair.sweeps.search.networks import typed
    from gnnfair.sweeps.search.request import Request, family_of
    from gnnfair.sweeps.search.space import read_value

    chosen = options.pop("model", DEFAULT_MODEL)
    model, *more = [chosen] if isinstance(chosen, str) else chosen
    require(not more, "Give one --model. --against compares its front with others, and --study runs many.")
    hints = family_of(model).setting_types(model, [options.get("mitigation")])
    for spelling, words in settings.items():
        name = spelling.replace("-", "_")
        values = [typed(hints.get(name, Any | None), read_value(word)) for word in words]
        options[name] = values[0] if len(values) == 1 else values
    out, max_gap, against = options.pop("out", None), options.pop("max_gap", None), options.pop("against", ())
    front = find_front(
        Request.of(None, model, options),
        out=out and Path(out),
        under=RUNS,
        max_gap=max_gap,
        against=against,
        on_progress=lambda now: show(
            now.generation,
            now.generations,
            f"generation {now.generation} of {now.generations}: {now.models:,} models tried"
            + f", {now.front_size} on the front, hypervolume {now.val_hypervolume:.4f}"
            * bool(now.generation),
        ),
    )
    return front, fronts.summary(front), front.directory


def _study(config: Path, options: dict[str, Any], show: Show) -> tuple[Any, Any, Any]:
    from gnnfair.report.fronts import comparison_summary
    from gnnfair.sweeps.pareto_study import pareto_study

    folder, models, out = (
        options.pop("data", "."),
        options.pop("model", ()),
        options.pop("out", RUNS / config.stem),
    )
    others = [flag(name) for name in options if name not in ("jobs", "threads", "cluster", "device")]
    require(not others, f"With --study, {listing(others)} belongs in the config.")
    comparison = pareto_study(
        config,
        folder,
        out=out,
        models=models,
        on_search=lambda done, total: show(done, total, f"{done:,} of {total:,} searches"),
        **options,
    )
    return comparison, comparison_summary(comparison), out


@contextmanager
def _progress() -> Iterator[Show]:
    with file_progress() as progress:
        line, last = progress.add_task("loading (a first run also compiles kernels)", total=None), monotonic()

        def show(done: int, total: int, words: str) -> None:
            nonlocal last
            progress.update(line, completed=done, total=total, description=words)
            if progress.disable and monotonic() > last + _SECONDS_BETWEEN_LINES:  # for a log file
                print_error(words)
                last = monotonic()

        yield show
