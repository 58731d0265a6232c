"""Adam and the one-cycle schedule.

torch's optimiser classes import its compiler when first made, which takes 1.3 s, longer than a small run.
This calls the same update through its functional form.
"""

import math

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from gnnfair.models.settings import Settings


def one_cycle(step: int, total_steps: int, peak: float) -> tuple[float, float]:
    """Return the learning rate and Adam's first beta, as `OneCycleLR` sets them by default."""
    turn = 0.3 * total_steps - 1
    if 0 <= step <= turn:
        progress, rates, betas = step / turn if turn else 1, (peak / 25, peak), (0.95, 0.85)
    else:
        progress, rates, betas = (step - turn) / (total_steps - 1 - turn), (peak, peak / 25e4), (0.85, 0.95)
    done = (1 - math.cos(math.pi * progress)) / 2
    return rates[0] + done * (rates[1] - rates[0]), betas[0] + done * (betas[1] - betas[0])


class Adam:
    def __init__(self, model: nn.Module, settings: Settings) -> None:
        self.settings = settings
        self.parameters = dict(model.named_parameters())
        self.state: dict[str, Tensor] = {}
        for name, parameter in self.parameters.items():
            self.state[f"mean.{name}"] = torch.zeros_like(parameter)
            self.state[f"square.{name}"] = torch.zeros_like(parameter)
            self.state[f"steps.{name}"] = torch.zeros((), device=parameter.device)

    @torch.no_grad()
    def step(self, step: int, total_steps: int) -> None:
        """Apply the gradients, and clear them."""
        settings = self.settings
        rate, beta = (
            one_cycle(step, total_steps, settings.learning_rate)
            if settings.one_cycle
            else (settings.learning_rate, 0.9)
        )
        gradients = {name: p.grad for name, p in self.parameters.items() if p.grad is not None}
        parameters: list[Tensor] = [self.parameters[name] for name in gradients]
        excess = None
        if settings.clip:
            # The same as clip_grad_norm_, with the division left to the fused update.
            norm = torch.cat([gradient.flatten() for gradient in gradients.values()]).norm()
            excess = ((norm + 1e-6) / settings.clip).clamp(min=1)
        means, squares, steps = (
            [self.state[f"{kind}.{name}"] for name in gradients] for kind in ("mean", "square", "steps")
        )
        adam(
            parameters,
            list(gradients.values()),
            means,
            squares,
            [],
            steps,
            fused=True,
            grad_scale=excess,
            decoupled_weight_decay=settings.optimizer == "adamw",
            amsgrad=False,
            beta1=beta,
            beta2=0.999,
            lr=rate,
            weight_decay=settings.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in parameters:
            parameter.grad = None
