"""CatGCN on per-user field tensors, with PyG's propagation over an edge list or a cached CSR matrix."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor


class EdgeListPropagation(MessagePassing):
    """Normalises on every call, as PyG's layers do by default."""

    def __init__(self, edge_index):
        super().__init__(aggr="add")
        self.edge_index = edge_index

    def forward(self, x):
        edge_index, weight = gcn_norm(self.edge_index, num_nodes=len(x))
        return self.propagate(edge_index, x=x, weight=weight)

    def message(self, x_j, weight):
        return weight.unsqueeze(1) * x_j


class SymmetricProduct(torch.autograd.Function):
    """Spares the transpose that torch's own backward pass would sort out on every step."""

    @staticmethod
    def forward(ctx, matrix, x):
        ctx.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(ctx, grad):
        return None, ctx.matrix @ grad


class CSRPropagation(nn.Module):
    def __init__(self, edge_index, n_users):
        super().__init__()
        self.matrix = to_torch_csr_tensor(*gcn_norm(edge_index, num_nodes=n_users), size=n_users)

    def forward(self, x):
        return SymmetricProduct.apply(self.matrix, x)


class CatGCN(nn.Module):
    def __init__(self, fields, propagation, *, probe, balance=0.7, dropout=0.1, width=64, classes=2):
        super().__init__()
        self.fields, self.propagation = fields, propagation
        self.probe, self.balance, self.dropout = probe, balance, dropout
        self.embedding = nn.Embedding(int(fields.max()) + 1, width)
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, width)))
        self.bias = nn.Parameter(torch.zeros(width))
        self.hidden, self.global_out = nn.Linear(width, width), nn.Linear(width, classes)
        self.local_out = nn.Linear(width, classes)

    def forward(self):
        e = self.embedding(self.fields)
        x = e @ self.weight
        z = F.relu((x.sum(1, keepdim=True) + self.probe * x) / (e.shape[1] + self.probe) + self.bias)
        pooled = F.dropout(z, self.dropout, self.training).mean(1)
        global_logits = self.global_out(F.dropout(F.relu(self.hidden(pooled)), self.dropout, self.training))
        local_logits = self.local_out(0.5 * (e.sum(1) ** 2 - (e**2).sum(1)))
        mixed = self.balance * global_logits + (1 - self.balance) * local_logits
        return F.log_softmax(self.propagation(mixed), dim=1)


def epochs(model, labels, train, val, *, learning_rate):
    """Train without end, yielding the validation accuracy after each epoch."""
    optimizer = torch.optim.Adam(model.parameters(), lr=learning_rate, weight_decay=1e-5)
    counts = labels[train].bincount()
    weights = len(train) / (len(counts) * counts)
    while True:
        model.train()
        optimizer.zero_grad()
        F.nll_loss(model()[train], labels[train], weights).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            accuracy = (model()[val].argmax(1) == labels[val]).float().mean().item()
        yield accuracy
