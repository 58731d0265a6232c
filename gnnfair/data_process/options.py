"""Where a run's data is."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from gnnfair.checked import Checked
from gnnfair.data_process.named.catalogue import data_set_name

# The names of `synthetic.SHAPES`, again here so that --help need not import pandas.
SYNTHETIC = ("synthetic", "synthetic-alibaba", "synthetic-jd")
PATHS = ("edge_path", "field_path", "target_path", "labels_path")


@dataclass(frozen=True, kw_only=True)
class Source(Checked):
    data: str | None = None
    """A folder or archive of data; a Facebook100 .mat file; nba, german, bail, credit, income, pokec-z,
    pokec-n, movielens-100k, movielens-1m, amherst41, cornell5 or johns-hopkins55; or synthetic (the default),
    synthetic-alibaba or synthetic-jd."""
    download: bool = False
    """Fetch a named data set that is not in the cache."""
    graph: str | None = None
    """Which G*.pkl of the folder to read, such as G_new."""
    item_attr: tuple[str, ...] = ()
    """An item column that is a feature; by default all, or in G.pkl each that has a table of vectors."""
    category: str | None = None
    """The item attribute that users' fields are drawn from; by default the graph's own, or its first."""
    edge_path: str | None = None
    """The links, as uid1,uid2."""
    field_path: str | None = None
    """The users' category codes, as .npy."""
    target_path: str | None = None
    """The label, as id,label."""
    labels_path: str | None = None
    """The table of users, with the sensitive columns."""

    @property
    def data_set(self) -> str | None:
        """The named data set or synthetic graph that `data` means. A folder of that name wins."""
        if not self.data or Path(self.data).exists():
            return None
        return self.data if self.data in SYNTHETIC else data_set_name(self.data)

    def absolute(self) -> Self:
        """Return a copy that means the same from any folder."""
        names = PATHS if self.data_set else ("data", *PATHS)
        paths: dict[str, Any] = {
            name: str(Path(path).expanduser().absolute()) for name in names if (path := getattr(self, name))
        }
        return replace(self, **paths)
