"""CatGCN's options, under the names of the original."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from gnnfair.checked import flag
from gnnfair.errors import require
from gnnfair.models.settings import PublishedSettings

GraphLayer = Literal[
    "pna", "cat-appnp", "none",
    "gcn", "gat_1", "gat_2", "sgc", "appnp", "gcnii_T", "gcnii_F", "cross_1", "cross_2", "fignn",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class CatGCNSettings(PublishedSettings):
    epochs: int = 9999
    patience: int = 30
    """Stop after this many epochs without a better one; 0 never does. With --learning-rate it is 10."""
    weight_balanced: bool = True

    field_dim: int = 64
    """The width of a category's embedding."""
    dropout: float = 0.5
    """The share of hidden values dropped in training."""
    graph_refining: Literal["agc", "gat", "cosimi", "none"] | None = None
    """The global branch; agc unless --graph-layer names a baseline."""
    diag_probe: float = 1.0
    """The extra weight of a field on itself in agc."""
    grn_units: str = "64"
    """Hidden widths of the global branch, such as 64,32 or none."""
    aggr_pooling: Literal["mean"] = "mean"
    """How the global branch pools its fields."""
    bi_interaction: Literal["nfm", "none"] | None = None
    """The local branch; nfm unless --graph-layer names a baseline."""
    nfm_units: str = "64"
    """Hidden widths of the local branch."""
    aggr_style: Literal["sum", "none"] = "sum"
    """How two branches are mixed; none needs one of them off."""
    balance_ratio: float = 0.5
    """The weight of the global branch in the mix."""
    graph_layer: GraphLayer = "pna"
    """pna, cat-appnp and none propagate the branches' logits; the rest are baselines without branches."""
    gnn_hops: int = 1
    """Steps of propagation, or the layers of gcnii."""
    gnn_units: str = "64"
    """Hidden widths when both branches are off."""
    multi_heads: str = "8,1"
    """Heads in each layer of gat and gat_2."""
    gat_units: str = "64"
    """Hidden widths of gat, for each head."""
    alpha: float = 0.5
    """The initial residual of gcnii, and the weight of the products in cross_1 and cross_2."""
    theta: float = 0.5
    """The strength of gcnii's identity mapping."""
    num_steps: int = 2
    """Steps of fignn among the fields."""
    clustering_method: Literal["none", "random", "metis"] = "none"
    """Take each training step on one cluster's subgraph."""
    cluster_number: int = 100
    """The number of clusters."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("field_dim", 1, 4096)
        self.require_range("num_steps cluster_number", 1)
        self.require_range("diag_probe theta gnn_hops", 0)
        self.require_range("balance_ratio alpha", 0, 1)
        self.require_range("dropout", 0, 1, open_high=True)
        for name in ("grn_units", "nfm_units", "gnn_units", "gat_units", "multi_heads"):
            self.widths(name)
        self._settle_branches()
        for is_used, units in (
            (self.graph_refining == "gat", "gat_units"),
            (self.graph_layer == "gat_2", "gnn_units"),
        ):
            layers = len(self.widths(units)) + 1
            require(
                not is_used or len(self.widths("multi_heads")) == layers,
                f"{flag(units)} makes {layers} layers: give --multi-heads a number for each.",
            )

    @classmethod
    def for_own_data(cls, given: Mapping[str, object]) -> dict[str, object]:
        """Whoever names another graph layer wants to see what that one does."""
        return super().for_own_data(given) if given.get("graph_layer", "pna") == "pna" else {}

    @classmethod
    def choose(cls, given: dict[str, object], n_train: int) -> Self:
        """Giving a learning rate, as the published commands do, keeps the original's patience.

        Its default pair (0.1 and 10) often stops during the first swings of the loss, near chance.
        """
        require(
            "cluster_number" not in given or "clustering_method" in given,
            "--cluster-number has no effect without --clustering-method random or metis.",
        )
        return super().choose({"patience": 10} | given if "learning_rate" in given else given, n_train)

    @property
    def reads_neighbours(self) -> bool:
        return self.graph_layer != "none" or self.own_row

    @property
    def is_baseline(self) -> bool:
        return self.graph_layer not in ("pna", "cat-appnp", "none")

    def widths(self, name: str) -> list[int]:
        text = getattr(self, name)
        parts = [] if text.lower() in ("none", "") else [part.strip() for part in text.split(",")]
        require(
            all(part.isdecimal() and 0 < int(part) <= 4096 for part in parts),
            f"{flag(name)} must be none, or numbers from 1 to 4096 such as 64,32, not {text!r}.",
        )
        return [int(part) for part in parts]

    def _settle_branches(self) -> None:
        for name, default in (("graph_refining", "agc"), ("bi_interaction", "nfm")):
            if getattr(self, name) is None:
                object.__setattr__(self, name, "none" if self.is_baseline else default)
        branches = (self.graph_refining != "none") + (self.bi_interaction != "none")
        require(
            not (self.is_baseline and branches),
            f"--graph-layer {self.graph_layer} is a baseline without CatGCN's branches. "
            "Set --graph-refining none --bi-interaction none, or leave both out.",
        )
        require(self.aggr_style == "sum" or branches < 2, "Two branches need --aggr-style sum.")
