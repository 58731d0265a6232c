"""New starting weights for a user's module, so that no two seeds share them."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from gnnfair.errors import listing, warn


def reset_of(layer: nn.Module) -> Callable[[], object] | None:
    return getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None)


@torch.no_grad()
def redraw(module: nn.Module, advice: str) -> None:
    """Draw the trainable weights again, with the layers' own `reset_parameters`. Frozen ones stay."""
    before = {name: p.clone() for name, p in module.named_parameters() if not is_lazy(p)}
    for name in before:
        module.get_parameter(name).fill_(torch.nan)  # to see which are drawn
    for layer in reversed(list(module.modules())):  # a parent's rule wins over its children's
        if reset := reset_of(layer):
            reset()
    same = []
    for name, old in before.items():
        parameter, layer = module.get_parameter(name), module.get_submodule(name.rpartition(".")[0])
        if not parameter.requires_grad or parameter.isnan().any():
            parameter.copy_(old)
            is_drawn_later = any(map(is_lazy, layer.parameters(recurse=False)))
            if parameter.requires_grad and len(old.unique()) > 1 and not is_drawn_later:
                same.append(name)
    if same:
        warn(
            f"No reset_parameters draws {listing(same, 3)} of {type(module).__name__}, so every seed starts "
            f"from the same values there. Add one, or {advice}."
        )
