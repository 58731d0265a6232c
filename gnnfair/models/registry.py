"""From a model's name to its class. The built-in settings load without torch."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from gnnfair.errors import listing, require
from gnnfair.extras import import_named
from gnnfair.models.baselines.settings import (
    ConstantSettings,
    GATSettings,
    LayerSettings,
    LinearSettings,
    LINKXSettings,
    MLPSettings,
    RGCNSettings,
)
from gnnfair.models.catgcn.settings import CatGCNSettings
from gnnfair.models.rhgn.settings import RHGNSettings
from gnnfair.models.settings import Settings
from gnnfair.models.trees.options import DTOptions, FDTOptions, FGPOptions, FLGBMOptions, TreeOptions

if TYPE_CHECKING:
    from gnnfair.graph import Graph
    from gnnfair.models.protocol import Model

ENTRY_POINTS = "gnnfair.models"
BUILT_IN: dict[str, tuple[str, type[Settings]]] = {
    "catgcn": ("gnnfair.models.catgcn.model:CatGCN", CatGCNSettings),
    "rhgn": ("gnnfair.models.rhgn.model:RHGN", RHGNSettings),
    "linkx": ("gnnfair.models.baselines.linkx:LINKX", LINKXSettings),
    "linear": ("gnnfair.models.baselines.linkx:Linear", LinearSettings),
    "constant": ("gnnfair.models.baselines.constant:Constant", ConstantSettings),
    "mlp": ("gnnfair.models.baselines.layered:MLP", MLPSettings),
    "graphsage": ("gnnfair.models.baselines.layered:GraphSAGE", LayerSettings),
    "gcn": ("gnnfair.models.baselines.backbones:GCN", LayerSettings),
    "gin": ("gnnfair.models.baselines.backbones:GIN", LayerSettings),
    "gat": ("gnnfair.models.baselines.backbones:GAT", GATSettings),
    "rgcn": ("gnnfair.models.baselines.layered:RGCN", RGCNSettings),
}
# They are no torch modules, so they have options but no class.
TREES: dict[str, type[TreeOptions]] = {
    "dt": DTOptions,
    "fdt": FDTOptions,
    "flgbm": FLGBMOptions,
    "fgp": FGPOptions,
}


def canonical_name(model: Any) -> str:
    if not isinstance(model, str):
        path = path_of(model)
        return next((name for name, (target, _) in BUILT_IN.items() if target == path), path)
    return model if ":" in model else model.lower()


def settings_class(model: Any) -> type[Settings] | type[TreeOptions]:
    name = canonical_name(model)
    if name in TREES:
        return TREES[name]
    kind = BUILT_IN[name][1] if name in BUILT_IN else getattr(model_class(model), "Settings", Settings)
    require(
        issubclass(kind, Settings) and "__dataclass_fields__" in vars(kind),
        f"The Settings of {name} must extend gnnfair's, under @dataclass(frozen=True, kw_only=True).",
    )
    return kind


def model_source(model: Any) -> Any:
    """Return what a built-in name, an entry point's name or `module:Class` stands for."""
    if not isinstance(model, str):
        return model
    targets = {name: target for name, (target, _) in BUILT_IN.items()} | dict.fromkeys(TREES, "")
    return import_plug_in(canonical_name(model), "model", ENTRY_POINTS, targets)


def is_plain_module(model: Any) -> bool:
    return canonical_name(model) not in BUILT_IN and isinstance(model_class(model), partial)


def model_class(model: Any) -> "Callable[[Graph, int, Any], Model]":
    """Return what builds the model: its class or, for a plain torch module, an adapter."""
    found = model_source(model)
    from torch import nn

    from gnnfair.models.module import ModuleModel
    from gnnfair.models.protocol import Model

    if isinstance(found, type) and issubclass(found, Model):
        return found
    require(not isinstance(found, Model), f"Give the class {path_of(found)}, not an object of it.")
    require(
        issubclass(found, nn.Module) if isinstance(found, type) else callable(found),
        f"{canonical_name(model)} is not a subclass of gnnfair.Model, a torch module, or a function that "
        "makes a module.",
    )
    return partial(ModuleModel, found)


def path_of(source: Any) -> str:
    """Return `module:Class` for a class, a function or an object."""
    kind = source if hasattr(source, "__qualname__") else type(source)
    return f"{kind.__module__}:{kind.__qualname__}"


def import_plug_in(name: str, what: str, group: str, built_in: Mapping[str, str]) -> Any:
    """Return what a built-in name, the name of an entry point in `group`, or `module:Class` stands for."""
    target = name if ":" in name else built_in.get(name) or _installed(name, what, group, built_in)
    return import_named(target, what)


def _installed(name: str, what: str, group: str, built_in: Iterable[str]) -> str:
    installed = entry_points(group=group)
    targets = {point.value for point in installed if point.name.lower() == name}
    known = listing([*built_in, *installed.names])
    require(targets, f"There is no {what} {name!r}. Choose from: {known}; or give module:Class.")
    require(
        len(targets) == 1, f"Several packages register the {what} {name!r}. Give one of: {listing(targets)}."
    )
    return targets.pop()
