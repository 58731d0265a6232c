"""A method's state as tensors, for a checkpoint or a run. Nothing is pickled."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gnnfair.methods.method import Method

_NO_STATE = {*vars(nn.Module()), "data", "settings", "_arguments"}


def attributes(method: Method) -> dict[str, Any]:
    return {name: value for name, value in vars(method).items() if name not in _NO_STATE}


def optimizers(method: Method) -> list[torch.optim.Optimizer]:
    values = [one for value in attributes(method).values() for one in _members(value)]
    return [value for value in values if isinstance(value, torch.optim.Optimizer)]


def is_saved(value: Any) -> bool:
    return isinstance(value, Tensor) or _is_array(value) or _is_json(value)


def state_of(method: Method) -> dict[str, Tensor]:
    state = {f"module.{name}": tensor for name, tensor in method.state_dict().items()}
    for name, value in attributes(method).items():
        if isinstance(value, Tensor):
            state[f"tensor.{name}"] = value.detach()
        elif _is_array(value):
            state[f"array.{name}"] = torch.from_numpy(np.array(value))
        elif _is_json(value):
            state[f"json.{name}"] = _as_bytes(value)
    for number, optimizer in enumerate(optimizers(method)):
        stored = optimizer.state_dict()
        state[f"rates.{number}"] = _as_bytes([float(group["lr"]) for group in stored["param_groups"]])
        for parameter, moments in stored["state"].items():
            named = {name: torch.as_tensor(value) for name, value in moments.items() if value is not None}
            state |= {f"optimizer.{number}.{parameter}.{name}": value for name, value in named.items()}
    return state


def restore(method: Method, state: dict[str, Tensor], device: torch.device) -> None:
    """Layers and optimizers that the method has not made, as in `predict`, are passed over."""
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in state.items():
        kind, _, name = key.partition(".")
        parts[kind][name] = tensor
    for name in method.load_state_dict(parts["module"], strict=False).unexpected_keys:
        if "." not in name:
            parts["tensor"][name] = parts["module"][name]
    values: dict[str, Any] = {name: array.numpy()[()] for name, array in parts["array"].items()}
    values |= {name: _from_bytes(text) for name, text in parts["json"].items()}
    for name, tensor in parts["tensor"].items():
        live = vars(method).get(name)
        if isinstance(live, Tensor) and live.shape == tensor.shape:
            live.detach().copy_(tensor)  # an optimizer may hold it
        else:
            values[name] = tensor.to(device)
    # A file must not replace a hook, or what torch keeps in a module.
    for name in values.keys() - _NO_STATE:
        if not callable(getattr(method, name, None)):
            vars(method)[name] = values[name]
    for number, optimizer in enumerate(optimizers(method)):
        if str(number) not in parts["rates"]:
            continue
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in parts["optimizer"].items():
            owner, parameter, name = key.split(".", 2)
            if int(owner) == number:
                moments[int(parameter)][name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        for group, rate in zip(optimizer.param_groups, _from_bytes(parts["rates"][str(number)]), strict=True):
            group["lr"] = rate


def _members(value: Any) -> list[Any]:
    return list(
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    )


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"


def _is_json(value: Any) -> bool:
    """Whether JSON gives the value back as it is."""
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


def _as_bytes(value: Any) -> Tensor:
    return torch.from_numpy(np.frombuffer(json.dumps(value).encode(), np.uint8).copy())


def _from_bytes(text: Tensor) -> Any:
    return json.loads(text.numpy().tobytes())


def joined_states(methods: Sequence[Method]) -> dict[str, Tensor]:
    states = enumerate(map(state_of, methods))
    return {f"{number}.{name}": tensor for number, state in states for name, tensor in state.items()}


def part_of(state: dict[str, Tensor], number: int) -> dict[str, Tensor]:
    """Return one method's tensors from `joined_states`."""
    return {key.partition(".")[2]: tensor for key, tensor in state.items() if key.startswith(f"{number}.")}
