"""Compiling with numba, and keeping the result where there is a place for it."""

from collections.abc import Callable
from typing import Any

import numba


def cached(compiler: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """Apply one of numba's decorators with its cache or, if no folder can hold that, without."""
    try:
        return compiler(cache=True, **options)(function)
    except RuntimeError as error:
        if "cannot cache" not in str(error):
            raise
        return compiler(**options)(function)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit` with these options and the cache."""
    return lambda function: cached(numba.njit, function, **options)
