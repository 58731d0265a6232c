"""RHGN's neighbourhoods on DGL, with its full two-hop neighbour sampler."""

from functools import partial

import dgl
import dgl.function as fn
from dgl.nn.functional import edge_softmax

from benchmarks.baselines.rhgn_model import typed_edges


def heterograph(relations, n_users, n_items):
    return dgl.heterograph(typed_edges(relations), {"user": n_users, "item": n_items})


def attend(edges, q, k, v, scale):
    edges.srcdata["k"], edges.srcdata["v"], edges.dstdata["q"] = k, v, q
    edges.apply_edges(fn.v_dot_u("q", "k", "score"))
    edges.edata["weight"] = edge_softmax(edges, edges.edata["score"] * scale)
    edges.update_all(fn.u_mul_e("v", "weight", "m"), fn.sum("m", "message"))
    return edges.dstdata["message"]


class Neighbourhoods:
    def __init__(self, relations, n_users, n_items, device="cpu"):
        self.graph = heterograph(relations, n_users, n_items).to(device)
        self.relations, self.sampler = self.graph.etypes, dgl.dataloading.MultiLayerFullNeighborSampler(2)

    def __call__(self, users):
        nodes, _, blocks = self.sampler.sample_blocks(self.graph, {"user": users})
        return nodes, [
            [
                (*relation, n_targets, partial(attend, block[relation].local_var()))
                for relation in block.canonical_etypes
                if (n_targets := block.num_dst_nodes(relation[2]))
            ]
            for block in blocks
        ]
