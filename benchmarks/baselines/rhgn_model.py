"""RHGN straight from its equations. A library's sampler and message passing are plugged in.

`neighbourhoods(users)` returns the input nodes by type, and a block for each layer. A block lists, for
each relation with targets, (source type, name, target type, number of targets, attend).
"""

import math

import torch
import torch.nn.functional as F
from torch import nn

TYPES = ("user", "item")


def typed_edges(relations):
    edges = {}
    for name, pairs in relations.items():
        users, items = torch.as_tensor(pairs).long().T.contiguous()
        edges["user", name, "item"] = (users, items)
        edges["item", f"{name}_by", "user"] = (items, users)
    return edges


def per_type(make):
    return nn.ModuleDict({kind: make() for kind in TYPES})


def per_relation(relations, make):
    return nn.ParameterDict({name: nn.Parameter(make()) for name in relations})


class Layer(nn.Module):
    def __init__(self, relations, width, heads):
        super().__init__()
        self.heads, self.d = heads, width // heads
        self.K, self.Q, self.V, self.O = (per_type(lambda: nn.Linear(width, width)) for _ in range(4))
        self.norm = per_type(lambda: nn.LayerNorm(width))
        self.gate = per_relation(TYPES, lambda: torch.ones(()))
        self.mu = per_relation(relations, lambda: torch.ones(heads))
        self.R_att, self.R_msg = (
            per_relation(relations, lambda: nn.init.xavier_uniform_(torch.empty(heads, self.d, self.d)))
            for _ in range(2)
        )

    def forward(self, block, h):
        messages = {kind: [] for kind in TYPES}
        for source, name, target, n_targets, attend in block:
            k = self.K[source](h[source]).view(-1, self.heads, self.d)
            v = self.V[source](h[source]).view(-1, self.heads, self.d)
            k = torch.einsum("nhi,hij->nhj", k, self.R_att[name])
            v = torch.einsum("nhi,hij->nhj", v, self.R_msg[name])
            q = self.Q[target](h[target][:n_targets]).view(-1, self.heads, self.d)
            messages[target].append(
                attend(q, k, v, self.mu[name].unsqueeze(1) / math.sqrt(self.d)).flatten(1)
            )
        out = {}
        for kind, received in messages.items():
            if received:
                update = F.dropout(self.O[kind](torch.stack(received).mean(0)), 0.2, self.training)
                a = self.gate[kind].sigmoid()
                out[kind] = self.norm[kind](a * update + (1 - a) * h[kind][: len(update)])
        return out


class RHGN(nn.Module):
    def __init__(self, neighbourhoods, inputs, attributes, tables, *, width, heads=4, classes=2):
        super().__init__()
        self.neighbourhoods, self.inputs, self.attributes, self.tables = (
            neighbourhoods,
            inputs,
            attributes,
            tables,
        )
        n_inp, table_width = inputs["user"].shape[1], tables[0].shape[1]
        self.query = nn.Linear(n_inp, n_inp)
        self.key, self.value = nn.Linear(table_width, n_inp), nn.Linear(table_width, n_inp)
        self.gate = nn.Parameter(torch.ones(1))
        self.input = per_type(lambda: nn.Linear(n_inp, width))
        self.layers = nn.ModuleList(Layer(neighbourhoods.relations, width, heads) for _ in range(2))
        self.head = nn.Linear(width, classes)

    def forward(self, users):
        nodes, blocks = self.neighbourhoods(users)
        x = {kind: self.inputs[kind][nodes[kind]] for kind in TYPES}
        codes = self.attributes[nodes["item"]]
        t = torch.stack([table[codes[:, j]] for j, table in enumerate(self.tables)], dim=1)
        scores = (self.key(t) * self.query(x["item"]).unsqueeze(1)).sum(2) / math.sqrt(t.shape[2])
        attended = (scores.softmax(1).unsqueeze(2) * self.value(t)).mean(1)
        a = self.gate.sigmoid()
        x["item"] = a * attended + (1 - a) * x["item"]
        h = {kind: F.gelu(self.input[kind](x[kind])) for kind in TYPES}
        for layer, block in zip(self.layers, blocks, strict=True):
            h = layer(block, h)
        return self.head(h["user"])


def epochs(model, labels, train, *, n_epoch=50, batch_size=512, max_lr=0.01, clip=1.0):
    """Train on the original's default schedule, yielding after each epoch."""
    optimizer = torch.optim.AdamW(model.parameters())
    steps = n_epoch * math.ceil(len(train) / batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr, total_steps=steps)
    for epoch in range(1, n_epoch + 1):
        model.train()
        for users in train[torch.randperm(len(train), device=train.device)].split(batch_size):
            optimizer.zero_grad()
            F.cross_entropy(model(users), labels[users]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            schedule.step()
        yield epoch


@torch.no_grad()
def accuracy(model, labels, users):
    """Evaluate in one pass, which is the quickest way."""
    return (model.eval()(users).argmax(1) == labels[users]).float().mean().item()
