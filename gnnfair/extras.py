"""Importing a library that only an extra installs."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from gnnfair.errors import require


def require_extra(module: str, *, extra: str, needed_by: str) -> None:
    """Refuse early, without the wait of importing it."""
    require(
        find_spec(module),
        f'{needed_by} needs the extra {extra}. In gnnfair\'s folder, run: pip install ".[{extra}]"',
    )


def import_extra(module: str, *, extra: str, needed_by: str) -> ModuleType:
    require_extra(module, extra=extra, needed_by=needed_by)
    return import_module(module)
