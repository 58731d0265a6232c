"""What the user is told about their input: one kind of error, and one kind of warning."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any


class InputError(ValueError):
    """Bad data or settings. The message names the cause; the command line prints it and exits with 2."""


class GnnfairWarning(UserWarning):
    """Something that may change what a result means. The command line prints it as a note."""


# Not the filters of `warnings`, which all threads share.
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    """Issue a `GnnfairWarning` that points at the caller's own line, however deep in the package it arose."""
    if (messages := _collected.get()) is not None:
        return messages.append(message)
    frame, level, outermost = sys._getframe(), 1, 1
    while frame.f_back is not None:
        if frame.f_globals.get("__name__", "").partition(".")[0] == "gnnfair":
            outermost = level
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GnnfairWarning, stacklevel=outermost + 1)


@contextmanager
def warnings_to(receive: Callable[[str], object]) -> Iterator[None]:
    """Hand the text of each `GnnfairWarning` to `receive`. Other warnings are shown as usual."""
    with warnings.catch_warnings(action="always", category=GnnfairWarning):
        show_other = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            if issubclass(category, GnnfairWarning):
                receive(str(message))
            else:
                show_other(message, category, *place, **more)

        warnings.showwarning = show
        yield


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


@contextmanager
def warning_once() -> Iterator[None]:
    """Give each different warning of this block once, at its end."""
    try:
        with collecting_warnings() as messages:
            yield
    finally:
        for message in dict.fromkeys(messages):
            warn(message)


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def listing(values: Iterable[object], limit: int = 20) -> str:
    """Join values for a message, cutting a long list short."""
    shown = [str(value) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")
