"""The settings of each recipe. They load without pandas, for --help."""

from dataclasses import dataclass
from typing import Literal

from gnnfair.checked import Checked
from gnnfair.errors import require

STUDY_SHARE = 0.15


@dataclass(frozen=True, kw_only=True)
class ClickOptions(Checked):
    min_item_users: int = 2
    """Keep items with at least this many users."""
    max_item_users: int | None = None
    """Drop items with more users than this."""
    min_category_users: int = 2
    """Then keep categories with at least this many users."""
    min_user_clicks: int = 1
    """Then keep users with at least this many items left."""
    fields: int = 10
    """How many of a user's categories CatGCN draws."""
    vectors: tuple[str, ...] = ()
    """ATTRIBUTE=FILE: RHGN's vectors for an attribute, as a table of a value and its numbers."""
    embed_names: bool = False
    """Give RHGN vectors of the attributes' names, from --sentence-model, which may be downloaded."""
    sentence_model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """A sentence-transformers model's name or folder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("min_item_users max_item_users min_category_users", 1)
        self.require_range("min_user_clicks", 0)
        self.require_range("fields", 1, 1000)
        require(
            self.embed_names or self.sentence_model == ClickOptions.sentence_model,
            "--sentence-model needs --embed-names.",
        )
        for given in self.vectors:
            require(all(given.partition("=")), f"--vectors takes ATTRIBUTE=FILE, not {given!r}.")

    @property
    def vector_paths(self) -> dict[str, str]:
        return dict(given.split("=", 1) for given in self.vectors)


@dataclass(frozen=True, kw_only=True)
class JDOptions(ClickOptions):
    preset: Literal["study"] | None = None
    """study samples as the CIKM 2022 study did: --sample-items 0.15 --sample-clicks 0.15. It keeps the
    clicks that the study lost in reading them, so the graph is larger than the published one."""
    sample_items: float | None = None
    """The share of the complete items to keep; by default all."""
    sample_clicks: float | None = None
    """The share of the click rows to keep; by default all."""
    sample_seed: int = 11
    """The random_state of both samples, which are those of pandas' sample."""
    orders: bool = False
    """Add user_order as a second relation, for RHGN."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("sample_items", "sample_clicks"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, STUDY_SHARE if self.preset else 1.0)
        self.require_range("sample_items sample_clicks", 0, 1, open_low=True)
        self.require_range("sample_seed", 0, 2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class TableOptions(ClickOptions):
    user_id: str | None = None
    """The users' id column. With --edges alone: by default uid, user_id or id, or else the row number."""
    item_id: str | None = None
    """The items' id column."""
    category: str | None = None
    """The item column that CatGCN's fields are drawn from; by default the item itself."""
    item_attr: tuple[str, ...] = ()
    """More item columns for RHGN."""
    click_columns: tuple[str, ...] = ()
    """The user and item columns of --clicks and --orders, if not --user-id and --item-id."""
    edge_columns: tuple[str, ...] = ()
    """The two columns of --edges, if it has others too."""
    features: tuple[str, ...] = ()
    """User columns that models may read. By default none with --clicks, and all with --edges alone."""
    categorical: tuple[str, ...] = ()
    """Features whose numbers are only names, such as postcodes."""
    bin: tuple[str, ...] = ()
    """COLUMN=30,50 cuts a user column at these values; COLUMN=q4, into four parts of equal size."""
    missing_values: tuple[str, ...] = ()
    """Values that mean missing, such as Unknown or -1, in each user column but the id and --label.
    COLUMN=VALUE holds for that column alone."""
    label: str | None = None
    """The column that runs on this graph predict by default."""
    sens_attr: tuple[str, ...] = ()
    """The columns whose groups they compare by default."""
    min_item_users: int = 1
    min_category_users: int = 1
    min_user_clicks: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, flag in ((self.click_columns, "--click-columns"), (self.edge_columns, "--edge-columns")):
            require(len(name) in (0, 2), f"{flag} takes two columns.")
