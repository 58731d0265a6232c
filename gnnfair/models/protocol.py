"""What the training loop needs from a model."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from gnnfair.graph import Graph
from gnnfair.models import settings as base


class Model(nn.Module):
    """Subclass this, and write `__init__` and `forward`.

    Keep the graph's arrays with `keep`: they then move to the device once, with the weights, and
    stay out of the saved run.
    """

    Settings: ClassVar[type[base.Settings]] = base.Settings

    def __init__(self, graph: Graph, n_classes: int, settings: base.Settings) -> None:
        """`graph.users` has its ids and no column, so a label cannot leak into a model."""
        super().__init__()
        self.batch_size = settings.batch_size

    def forward(self, users: Tensor) -> Tensor:
        """Return [len(users), n_classes] logits for these rows of the graph."""
        raise NotImplementedError

    def represent(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the state that an adversary reads, which by default is them again."""
        logits = self(users)
        return logits, logits

    def batches(self, users: Tensor) -> list[Tensor]:
        """Split the training users into the steps of one epoch."""
        if self.batch_size is None or self.batch_size >= len(users):
            return [users]
        return list(users[torch.randperm(len(users), device=users.device)].split(self.batch_size))

    def keep(self, name: str, array: object) -> None:
        self.register_buffer(name, torch.as_tensor(array), persistent=False)
