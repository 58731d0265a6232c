"""The models of a user's own row: logistic regression, and LINKX, which contains it."""

import torch
from torch import Tensor, nn

from gnnfair.graph import Graph
from gnnfair.models.baselines.settings import LinearSettings, LINKXSettings
from gnnfair.models.ops import dropout
from gnnfair.models.protocol import Model
from gnnfair.models.regression import Regression, RowMap

_LONG_ROW = 64


class Linear(Model):
    Settings = LinearSettings
    capturable = True
    regression: Regression

    def __init__(self, graph: Graph, n_classes: int, settings: LinearSettings) -> None:
        super().__init__(graph, n_classes, settings)
        self.regression = Regression(graph, n_classes)

    def forward(self, users: Tensor) -> Tensor:
        return self.regression(users)


class LINKX(Model):
    """Lim et al. (2021): MLP(relu(W [h_A; h_X] + h_A + h_X)), with h_A of the row and h_X of the features.

    Unlike the paper's, these logits are mixed with those of the regression on the same inputs.
    """

    Settings = LINKXSettings
    row_scale: Tensor
    capturable = True
    regression: Regression

    def __init__(self, graph: Graph, n_classes: int, settings: LINKXSettings) -> None:
        super().__init__(graph, n_classes, settings)
        self.regression, self.rate, width = Regression(graph, n_classes), settings.dropout, settings.n_hid
        self.of_row, self.row_decay = RowMap(self.regression.of_row.rows, width), settings.row_decay
        nn.init.normal_(self.of_row.weight, std=0.01)
        # Short rows say little, and the network would learn them by heart before it had learnt the features.
        length = len(self.of_row.rows.matrix.columns) / graph.n_users
        self.register_buffer("row_scale", torch.tensor(min(length / _LONG_ROW, 1.0)))
        n_features = self.regression.features.shape[1]
        self.of_features = nn.Linear(n_features, width) if n_features else None
        self.join = nn.Linear(width * (2 if n_features else 1), width)
        self.hidden, self.head = nn.Linear(width, width), nn.Linear(width, n_classes)

    def forward(self, users: Tensor) -> Tensor:
        return self._logits_and_hidden(users)[0]

    def represent(self, users: Tensor) -> tuple[Tensor, Tensor]:
        logits, hidden = self._logits_and_hidden(users)
        return logits, torch.cat([hidden, logits], dim=1)

    def penalty(self) -> Tensor:
        return super().penalty() + self.row_decay / 2 * self.of_row.weight.square().sum()

    def _logits_and_hidden(self, users: Tensor) -> tuple[Tensor, Tensor]:
        parts, rate = [self.of_row(users) * self.row_scale], self.rate * self.training
        if self.of_features is not None:
            parts.append(self.of_features(self.regression.features).index_select(0, users))
        joined = sum(parts, self.join(torch.cat(parts, dim=1)))
        hidden = dropout(self.hidden(dropout(joined, rate, relu=True)), rate, relu=True)
        return self.regression(users, self.head(hidden)), hidden
