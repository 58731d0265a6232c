"""The `gnnfair` command."""

import gc
import io
import sys
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from gnnfair.cli import flags
from gnnfair.cli.output import notes_on_stderr, print_error
from gnnfair.errors import InputError
from gnnfair.tracking.secrets import redacted, secrets_in

BAD_INPUT, INTERRUPTED = 2, 130
# Each is the function or App of its name in the module of its name, imported when it is called.
COMMANDS = {
    "train": "Train a model, and report its accuracy and fairness on the test users.",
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
    try:
        with notes_on_stderr():
            app_for(tokens)(flags.normalise(tokens), exit_on_error=False, print_error=False)
    except (InputError, CycloptsError, OSError) as error:
        print_error(redacted(f"error: {error}", secrets_in(tokens)))
        sys.exit(BAD_INPUT)
    except MemoryError:
        print_error(
            "error: The machine ran out of memory. Give fewer rows or columns, or use a larger machine."
        )
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        resumes = tokens[:1] in (["train"], ["experiment"], ["pareto"])
        print_error("Interrupted." + (" The same command goes on from here." if resumes else ""))
        sys.exit(INTERRUPTED)


def run_process(*first: str) -> None:
    """Be the whole process. Looking for cycles among the libraries' objects slows a short command."""
    gc.set_threshold(100_000)  # training lowers it again
    try:
        main([*first, *sys.argv[1:]])
    finally:
        if "triton" not in sys.modules:  # its bindings would list every frozen object as a leak
            gc.freeze()


def app_for(tokens: list[str]) -> App:
    app = App(
        name="gnnfair",
        help="Train graph neural networks for user profiling, and measure how fairly they treat groups.",
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable=(), consume_multiple=True, show_default=_shown_default),
        config=flags.refuse_fractions,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for name, summary in COMMANDS.items():
        if name == "train" and tokens[:1] == [name]:
            from gnnfair.cli import train

            app.command(train.command(tokens[1:]))  # its flags depend on the model
        else:
            app.command(f"gnnfair.cli.{name}:{name}", name=name, help=summary)
    return app


def _shown_default(value: Any) -> Any:
    """An option that is off or empty has no default worth showing."""
    return None if value is None or value is False or value == () else str(value)
