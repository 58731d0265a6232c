"""An MLP, GraphSAGE and RGCN, which are one equation over no, one or several relations."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from gnnfair.errors import require
from gnnfair.graph import Graph
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.fields import has_fields, user_fields
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.models.baselines.inputs import NodeInput
from gnnfair.models.baselines.means import NeighbourMean, RelationMean
from gnnfair.models.baselines.settings import LayerSettings, MLPSettings, RGCNSettings
from gnnfair.models.ops import dropout
from gnnfair.models.protocol import Model

USER, ITEM = 0, 1


class Relation(NamedTuple):
    source: int
    target: int
    mean: nn.Module


class Layer(nn.Module):
    """h_t ← W h_t + b + Σ_r W_r mean_r(h_source), over the relations r into the node type t."""

    def __init__(self, n_relations: int, width: int) -> None:
        super().__init__()
        self.own = nn.Linear(width, width)
        self.received = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(n_relations))

    def forward(self, h: list[Tensor], relations: list[Relation], target: int) -> Tensor:
        out = self.own(h[target])
        for relation, weight in zip(relations, self.received, strict=True):
            if relation.target == target:
                out = out + weight(relation.mean(h[relation.source]))
        return out


class MLP(Model):
    """Reads a user's own features and fields, and nothing of any other user."""

    Settings: ClassVar[type[LayerSettings]] = MLPSettings

    def __init__(self, graph: Graph, n_classes: int, settings: LayerSettings) -> None:
        super().__init__(graph, n_classes, settings)
        self.rate, self.relations = settings.dropout, self.relations_of(graph)
        self.inputs = nn.ModuleList(self.inputs_of(graph, settings.n_hid))
        self.means = nn.ModuleList(relation.mean for relation in self.relations)  # to move with the model
        self.layers = nn.ModuleList(
            Layer(len(self.relations), settings.n_hid) for _ in range(settings.n_layers)
        )
        self.head = nn.Linear(settings.n_hid, n_classes)

    def relations_of(self, graph: Graph) -> list[Relation]:
        return []

    def inputs_of(self, graph: Graph, width: int) -> list[NodeInput]:
        fields = user_fields(graph) if graph.features is None or has_fields(graph) else None
        return [NodeInput(graph.n_users, graph.features, fields, width)]

    def forward(self, users: Tensor) -> Tensor:
        return self.represent(users)[0]

    def represent(self, users: Tensor) -> tuple[Tensor, Tensor]:
        h, rate = [start() for start in self.inputs], self.rate * self.training
        if not self.relations:
            h = [h[USER].index_select(0, users)]
        *hidden, last = self.layers
        for layer in hidden:
            h = [dropout(layer(h, self.relations, kind), rate, relu=True) for kind in range(len(h))]
        out = last(h, self.relations, USER)
        out = (out.index_select(0, users) if self.relations else out).relu()
        return self.head(dropout(out, rate)), out


class GraphSAGE(MLP):
    """Hamilton, Ying and Leskovec (2017), with the mean of all of a user's neighbours."""

    Settings = LayerSettings

    def relations_of(self, graph: Graph) -> list[Relation]:
        return [Relation(USER, USER, NeighbourMean(user_neighbours(graph)))]


class RGCN(GraphSAGE):
    """Schlichtkrull et al. (2018), on each behaviour in both directions. On links alone it is GraphSAGE."""

    Settings = RGCNSettings

    def relations_of(self, graph: Graph) -> list[Relation]:
        if graph.items is None or graph.items.are_users:
            return super().relations_of(graph)
        require(graph.items.relations, f"RGCN learns from clicks or links, and {graph.name} has no clicks.")
        relations = [] if graph.links is None else super().relations_of(graph)
        for pairs in graph.items.relations.values():
            by_user = incidence(pairs[:, 0], pairs[:, 1], (graph.n_users, graph.items.count))
            relations += [
                Relation(ITEM, USER, RelationMean(by_user)),
                Relation(USER, ITEM, RelationMean(by_user.T.tocsr())),
            ]
        return relations

    def inputs_of(self, graph: Graph, width: int) -> list[NodeInput]:
        if graph.items is None or graph.items.are_users:
            return super().inputs_of(graph, width)
        return [
            NodeInput(graph.n_users, graph.features, graph.fields, width),
            NodeInput.of_items(graph.items, width),
        ]
