"""`gnnfair train`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App
from cyclopts.config import Dict

from gnnfair.cli import flags
from gnnfair.cli.flags import Switch, flattened
from gnnfair.cli.output import epoch_progress, print_error
from gnnfair.cli.results import print_json, print_summary
from gnnfair.config import RUNS, Config, default_model
from gnnfair.data_process.options import Source
from gnnfair.methods.options import mitigation_class
from gnnfair.models.registry import settings_class
from gnnfair.tracking.mirror import mirroring
from gnnfair.tracking.options import Tracking
from gnnfair.training.options import Hardware, TaskOptions

DEVICE_FLAGS = {"device", "gpu"}  # two ways to say one thing


def command(tokens: list[str]) -> App:
    """Return the command with the flags of the chosen model and methods."""
    tokens = flags.normalise(tokens)
    chosen = flags.chosen(tokens)
    config_file = chosen.config
    from_file = flags.read_config(config_file) if config_file else {}
    typed = flags.given_names(tokens)
    if typed & DEVICE_FLAGS:
        from_file = {name: value for name, value in from_file.items() if name not in DEVICE_FLAGS}
    given = typed | from_file.keys()
    kind = settings_class(chosen.model or str(from_file.get("model", default_model(given))))

    def train(
        *,
        model: str | None = None,
        config: Path | None = None,
        out: Path | None = None,
        json: Switch = False,
        source: Annotated[Source | None, flattened("Data", 1)] = None,
        task: Annotated[TaskOptions | None, flattened("Task", 2)] = None,
        settings: Any = None,
        fairer: Any = None,
        hardware: Annotated[Hardware | None, flattened("Hardware", 5)] = None,
        tracking: Annotated[Tracking | None, flattened("Tracking", 6)] = None,
    ) -> None:
        """Train a model, and report its accuracy and fairness on the test users.

        Parameters
        ----------
        model
            linkx, linear, catgcn, rhgn, gcn, gin, gat, graphsage, rgcn, mlp, constant, the trees dt, fdt,
            flgbm and fgp, an installed plug-in or module:Class. By default linkx, but catgcn for the CIKM
            study's data and the synthetic graphs. With --help, shows that model's flags.
        config
            A TOML, YAML or JSON file of these options. Flags win.
        out
            The run's directory; by default a new one under runs/.
        json
            Print metrics.json in place of the tables.
        """
        parts = [asdict(part) for part in (source, task, settings, fairer, hardware) if part is not None]
        options = {name: value for part in parts for name, value in part.items() if name in given}
        _run(Config.of(model, options), out, tracking or Tracking(), as_json=json)

    train.__annotations__["settings"] = Annotated[kind | None, flattened("Model and training", 3)]
    with_own = mitigation_class(chosen.mitigation or from_file.get("mitigation"))
    train.__annotations__["fairer"] = Annotated[with_own | None, flattened("Mitigation", 4)]
    defaults = Dict(from_file, source=config_file, use_commands_as_keys=False)
    app = App(
        name="train", default_command=train, config=[defaults, flags.refuse_fractions], version_flags=[]
    )
    return app


def _run(config: Config, out: Path | None, tracking: Tracking, *, as_json: bool) -> None:
    from gnnfair.report.runs import summary
    from gnnfair.training.training import execute

    with mirroring(tracking) as mirror:
        with redirect_stdout(sys.stderr), epoch_progress() as show:
            run = execute(config, out=out, under=RUNS, on_epoch=show)
        assert run.directory
        mirror.send(run.directory)
        if as_json:
            print_json(run.metrics)
        else:
            print_summary(summary(run))
        print_error(f"Saved the run in {run.directory}")


train = command([])
"""With the default model's flags, for help that is asked for before the command's name."""
