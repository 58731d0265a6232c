"""Importing a library that only an extra installs, or code that the user names."""

import os
import pkgutil
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from gnnfair.errors import InputError, require


def require_extra(module: str, *, extra: str, needed_by: str) -> None:
    """Refuse early, without the wait of importing it."""
    require(
        find_spec(module),
        f'{needed_by} needs the extra {extra}. In gnnfair\'s folder, run: pip install ".[{extra}]"',
    )


def import_extra(module: str, *, extra: str, needed_by: str) -> ModuleType:
    require_extra(module, extra=extra, needed_by=needed_by)
    return import_module(module)


def import_named(target: str, what: str) -> Any:
    """Return the object that the user named as module:name."""
    # A script's path lacks the current folder. It goes last, so that it shadows no package.
    sys.path.append(os.curdir)
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the {what} {target}: {error}.") from error
    finally:
        sys.path.remove(os.curdir)
        sys.path_importer_cache.pop(os.curdir, None)
