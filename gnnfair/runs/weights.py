"""Putting stored weights into a model that was built on the same graph or on another."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from gnnfair.errors import InputError, listing, require

WEIGHTS = "weights.safetensors"


def save_weights(model: nn.Module, folder: Path) -> None:
    (folder / WEIGHTS).write_bytes(save(unshared(model.state_dict())))


def unshared(tensors: dict[str, Any]) -> dict[str, Any]:
    """safetensors refuses views and tied weights, which a plug-in may have."""
    return {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}


def load_weights(model: nn.Module, path: Path, *, allow_new_codes: bool = False) -> None:
    """A code that the run never saw is an error or, with `allow_new_codes`, gets an embedding of zeros."""
    try:
        stored = load(path.read_bytes())
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    for name, module in model.named_modules():
        if isinstance(module, nn.Embedding) and (table := stored.get(f"{name}.weight")) is not None:
            if allow_new_codes:
                extra = max(module.num_embeddings - len(table), 0)
                table = stored[f"{name}.weight"] = nn.functional.pad(table, (0, 0, 0, extra))
            require(
                module.num_embeddings <= len(table),
                f"The data has category codes up to {module.num_embeddings - 1}, "
                f"but the run knows only those up to {len(table) - 1}.",
            )
            # Other data need not use the highest codes.
            module.weight.data, module.num_embeddings = table, len(table)
    expected = {(name, tensor.shape) for name, tensor in model.state_dict().items()}
    differing = sorted(
        {name for name, _ in expected ^ {(name, tensor.shape) for name, tensor in stored.items()}}
    )
    require(
        not differing,
        f"The run does not fit this data or model: its weights differ at {listing(differing, 3)}.",
    )
    model.load_state_dict(stored)
