"""From a model's name to its class. The built-in settings load without torch."""

import os
import pkgutil
import sys
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from gnnfair.errors import InputError, listing, require
from gnnfair.models.baselines.settings import ConstantSettings, LayerSettings, MLPSettings, RGCNSettings
from gnnfair.models.catgcn.settings import CatGCNSettings
from gnnfair.models.rhgn.settings import RHGNSettings
from gnnfair.models.settings import Settings
from gnnfair.models.trees.options import DTOptions, FDTOptions, FGPOptions, FLGBMOptions, TreeOptions

if TYPE_CHECKING:
    from gnnfair.models.protocol import Model

ENTRY_POINTS = "gnnfair.models"
BUILT_IN: dict[str, tuple[str, type[Settings]]] = {
    "catgcn": ("gnnfair.models.catgcn.model:CatGCN", CatGCNSettings),
    "rhgn": ("gnnfair.models.rhgn.model:RHGN", RHGNSettings),
    "constant": ("gnnfair.models.baselines.constant:Constant", ConstantSettings),
    "mlp": ("gnnfair.models.baselines.layered:MLP", MLPSettings),
    "graphsage": ("gnnfair.models.baselines.layered:GraphSAGE", LayerSettings),
    "rgcn": ("gnnfair.models.baselines.layered:RGCN", RGCNSettings),
}
# They are no torch modules, so they have options but no class.
TREES: dict[str, type[TreeOptions]] = {
    "dt": DTOptions,
    "fdt": FDTOptions,
    "flgbm": FLGBMOptions,
    "fgp": FGPOptions,
}


def canonical_name(model: "str | type[Model]") -> str:
    if not isinstance(model, str):
        path = f"{model.__module__}:{model.__qualname__}"
        return next((name for name, (target, _) in BUILT_IN.items() if target == path), path)
    return model if ":" in model else model.lower()


def settings_class(model: "str | type[Model]") -> type[Settings] | type[TreeOptions]:
    name = canonical_name(model)
    if name in TREES:
        return TREES[name]
    kind = BUILT_IN[name][1] if name in BUILT_IN else model_class(model).Settings
    require(
        issubclass(kind, Settings) and "__dataclass_fields__" in vars(kind),
        f"The Settings of {name} must extend gnnfair's, under @dataclass(frozen=True, kw_only=True).",
    )
    return kind


def model_class(model: "str | type[Model]") -> "type[Model]":
    """Return the class of a built-in name, an entry point's name or `module:Class`."""
    found = _import(_target(canonical_name(model))) if isinstance(model, str) else model
    from gnnfair.models.protocol import Model

    require(
        isinstance(found, type) and issubclass(found, Model),
        f"{model} is not a subclass of gnnfair.models.protocol.Model.",
    )
    return found


def _target(name: str) -> str:
    if ":" in name:
        return name
    if name in BUILT_IN:
        return BUILT_IN[name][0]
    installed = entry_points(group=ENTRY_POINTS)
    targets = {point.value for point in installed if point.name.lower() == name}
    known = listing([*BUILT_IN, *TREES, *installed.names])
    require(targets, f"There is no model {name!r}. Choose from: {known}; or give module:Class.")
    require(
        len(targets) == 1, f"Several packages register the model {name!r}. Give one of: {listing(targets)}."
    )
    return targets.pop()


def _import(target: str) -> type:
    # A script's path lacks the current folder. It goes last, so that it shadows no package.
    sys.path.append(os.curdir)
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the model {target}: {error}.") from error
    finally:
        sys.path.remove(os.curdir)
        sys.path_importer_cache.pop(os.curdir, None)
