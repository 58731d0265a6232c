"""A graph's counts beside the study's."""

from contextlib import suppress

from gnnfair.data_process.recipes.ledger import Ledger
from gnnfair.errors import InputError
from gnnfair.graph import Graph
from gnnfair.graph.neighbours import user_neighbours

_PAIRS = "co-click pairs"


def beside_published(
    graph: Graph, ledger: Ledger, published_rows: dict[str, int], published: dict[str, int]
) -> dict[str, tuple[int, int]]:
    """Return ours and the study's by name, if the input has the published numbers of rows."""
    if any(ledger.rows_read(table) != rows for table, rows in published_rows.items()):
        return {}
    ours = graph.counts() | {f"{name} 1": (graph.users[name] == 1).sum() for name in ("gender", "bin_age")}
    # Counting the pairs of a far larger graph would take longer than building it.
    if ours["clicks"] < 4 * published["clicks"]:
        with suppress(InputError):
            ours[_PAIRS] = user_neighbours(graph).degrees().sum()
    return {name: (int(ours[name]), count) for name, count in published.items() if name in ours}
