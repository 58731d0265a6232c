"""What lets a result show its report."""

from typing import Any


class Reported:
    def report(self) -> Any:
        """Return the page: its `findings`, its matplotlib `figures` by name, and its `html()`."""
        # Results lie below the code that draws them, so this is the package's one upward import. It is
        # named as such in the import contract, and is made late to keep the drawing out of start-up.
        from gnnfair.analysis.reporting import page_of

        return page_of(self)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
