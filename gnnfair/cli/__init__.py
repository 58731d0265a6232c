"""The `gnnfair` command."""

import io
import sys

from cyclopts import App, CycloptsError, Parameter

from gnnfair.cli import flags, train
from gnnfair.cli.output import complain, notes_on_stderr
from gnnfair.errors import InputError
from gnnfair.tracking.secrets import redacted, secrets_in

BAD_INPUT, INTERRUPTED = 2, 130
# Each is the function or App of its name in the module of its name, imported when it is called.
COMMANDS = {
    "predict": "Reload a run, and write a prediction for every user.",
    "prepare": "Build a graph from raw logs or from your own tables.",
    "describe": "Show the bias that is in the data before any training.",
    "audit": "Measure the gaps between groups, on a run or on any table of predictions.",
    "scan": "Find the subgroup that a model over- or under-predicts most.",
    "postprocess": "Close a gap by fitting a decision rule to a run's scores, or to any table of them.",
    "apply": "Decide new rows with a rule from postprocess.",
    "experiment": "Run a whole study from a config, and get its table.",
    "pareto": "Find the models that trade error against unfairness best.",
    "report": "Write a run's report with a bias scan, or compare several runs.",
    "sync": "Send finished runs to Neptune or MLflow.",
}


def main(arguments: list[str] | None = None) -> None:
    tokens = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal may lack the letters of a group's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    app = App(
        name="gnnfair",
        help="Train graph neural networks for user profiling, and measure how fairly they treat groups.",
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable=(), consume_multiple=True),
        config=flags.refuse_fractions,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    is_train = tokens[:1] == ["train"]
    try:
        with notes_on_stderr():
            command, rest = train.command(tokens[1:] if is_train else [])
            app.command(command)
            for name, summary in COMMANDS.items():
                app.command(f"gnnfair.cli.{name}:{name}", name=name, help=summary)
            app(
                ["train", *rest] if is_train else flags.normalise(tokens),
                exit_on_error=False,
                print_error=False,
            )
    except (InputError, CycloptsError, OSError) as error:
        complain(redacted(f"error: {error}", secrets_in(tokens)))
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        resumes = tokens[:1] in (["train"], ["experiment"], ["pareto"])
        complain("Interrupted." + (" The same command goes on from here." if resumes else ""))
        sys.exit(INTERRUPTED)
