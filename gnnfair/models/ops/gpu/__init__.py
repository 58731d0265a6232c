"""The Triton forms of the hot operations, and the check that each must pass on a card before it is used.

They read no value on the host, and add nothing atomically, so their results repeat exactly. Loops are
written with `while`, since Triton 3.6's interpreter cannot take a loaded value as the end of a `range`.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from gnnfair.models.ops.dispatch import is_fused_on_gpu, note_fallback, use_kernels

WIDEST = 1024  # a program holds whole rows

Operation = TypeVar("Operation", bound=Callable[..., Tensor])
Example = Callable[[np.random.Generator], dict[str, Any]]

_forms: dict[tuple[str, torch.device], Callable[..., Tensor] | str] = {}


def with_gpu_form(
    module: str, example: Example, suits: Callable[..., bool]
) -> Callable[[Operation], Operation]:
    """On a GPU, call this package's function of the same name, for the positional arguments that it suits.

    `example` makes a small input, by the names of the operation's parameters.
    """

    def decorate(operation: Operation) -> Operation:
        def checked(device: torch.device) -> Callable[..., Tensor] | str:
            """Return the form, or why it cannot be used."""
            try:
                form = getattr(import_module(f"{__name__}.{module}"), operation.__name__)
                with use_kernels(False):
                    results = [_output_and_gradients(side, example, device) for side in (form, operation)]
                torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # Triton, its compiler and the driver each have their own
                return f"{type(error).__name__}: {error}".splitlines()[0]
            return form

        @wraps(operation)
        def choose(*args: Any, **keywords: Any) -> Tensor:
            floats = [x for x in args if isinstance(x, Tensor) and x.is_floating_point()]
            if floats and is_fused_on_gpu(*floats) and suits(*args):
                if (key := (operation.__name__, floats[0].device)) not in _forms:
                    _forms[key] = checked(floats[0].device)
                form = _forms[key]
                if not isinstance(form, str):
                    return form(*args, **keywords)
                note_fallback(operation.__name__, form)
            return operation(*args, **keywords)

        return cast(Operation, choose)

    return decorate


def _output_and_gradients(
    function: Callable[..., Tensor], example: Example, device: torch.device
) -> list[Tensor]:
    def placed(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            is_float = value.dtype.kind == "f"
            dtype = torch.float32 if is_float else torch.int32
            return torch.tensor(value, dtype=dtype, device=device, requires_grad=is_float)
        return value.to(device) if isinstance(value, torch.nn.Module) else value

    with torch.inference_mode(False), torch.enable_grad():
        inputs = {name: placed(value) for name, value in example(np.random.default_rng(0)).items()}
        out = function(**inputs)
        floats = [x for x in inputs.values() if isinstance(x, Tensor) and x.requires_grad]
        return [out, *(torch.autograd.grad(out.sin().sum(), floats) if out.requires_grad else ())]
