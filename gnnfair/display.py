"""Lets a result show its report, though results live below the package that draws it."""

from collections.abc import Callable
from typing import Any, ClassVar


class Reported:
    make_page: ClassVar[Callable[[Any], Any]]
    """Set by the top of the package, which knows every layer."""

    def report(self) -> Any:
        """Return the page: its `findings`, its matplotlib `figures` by name, and its `html()`."""
        return Reported.make_page(self)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
