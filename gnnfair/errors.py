"""The one kind of error that is the user's to fix."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """Bad data or settings. The message names the cause; the command line prints it and exits with 2."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def listing(values: Iterable[object], limit: int = 20) -> str:
    """Join values for a message, cutting a long list short."""
    shown = [str(value) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")
