"""What must be read before cyclopts can parse the command line: the model and methods decide the flags."""

from argparse import ArgumentError, ArgumentParser, Namespace
from typing import Annotated, Any, get_args

from cyclopts import App, ArgumentCollection, Group, Parameter

from gnnfair.checked import flag, option_name
from gnnfair.errors import InputError, listing, require

Switch = Annotated[bool, Parameter(negative=())]
"""A flag that is off unless given."""


def flattened(title: str, order: int) -> Parameter:
    """A dataclass's fields as flags, under a title in the help."""
    return Parameter(name="*", group=Group(title, sort_key=order))


def normalise(tokens: list[str]) -> list[str]:
    """Give each flag one spelling, and join it to a True or False after it, as the original has them."""
    normal: list[str] = []
    for token in tokens:
        if token.startswith("--"):
            name, equals, value = token[2:].partition("=")
            normal.append(flag(option_name(name)) + equals + value)
        elif (
            token.lower() in ("true", "false")
            and normal
            and normal[-1].startswith("--")
            and "=" not in normal[-1]
        ):
            normal[-1] += f"={token}"
        else:
            normal.append(token)
    return normal


def refuse_fractions(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """cyclopts would round 1.6 where it wants a whole number. This runs as an app's last `config`."""
    for argument in arguments:
        if {argument.hint, *get_args(argument.hint)} & {int, float} == {int}:
            for token in argument.tokens:
                try:
                    is_whole = float(token.value).is_integer()
                except ValueError:
                    continue  # for cyclopts to refuse
                require(is_whole, f"{argument.name} must be a whole number, not {token.value}.")


def given_names(tokens: list[str]) -> set[str]:
    names = {option_name(token[2:].partition("=")[0]) for token in tokens if token.startswith("--")}
    return names | {name.removeprefix("no_") for name in names}


def chosen(tokens: list[str]) -> Namespace:
    """Return the `model`, the `config` and the `mitigation`, each None if it is not given."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--model")
    parser.add_argument("--config")
    parser.add_argument("--mitigation", nargs="*", action="extend")
    try:
        found, _ = parser.parse_known_args(tokens)
    except ArgumentError as error:
        raise InputError(str(error)) from error
    return found


def read_config(path: str) -> dict[str, Any]:
    from gnnfair.config_files import read_options

    options = read_options(path)
    sections = [name for name, value in options.items() if isinstance(value, dict)]
    require(not sections, f"{path} must hold its options at the top level, not under {listing(sections)}.")
    return {
        option_name(str(name)): value for name, value in options.items() if value is not None and value != []
    }
