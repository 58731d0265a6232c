"""Where each data set is published, and how the field uses it."""

from collections.abc import Mapping
from dataclasses import dataclass

_FAIRGNN = (
    "https://raw.githubusercontent.com/EnyanDai/FairGNN/13cdca7627d7779a2396299cdc8edd3a790db7cc/dataset/"
)
_NIFTY = "https://raw.githubusercontent.com/chirag126/nifty/6c270c5ec736c5138d455609112cf6dfcc63dcca/dataset/"
_FAIRVGNN = (
    "https://raw.githubusercontent.com/yuwvandy/FairVGNN/938f2e8d8da8c4bfc73b92c7953493a91f89244a/dataset/"
)
_GROUPLENS = "https://files.grouplens.org/datasets/movielens/"


@dataclass(frozen=True, kw_only=True)
class DataSet:
    downloads: Mapping[str, str]
    """By address, the file's SHA-256."""
    files: Mapping[str, str]
    """By role, the file's name."""
    label: str
    sens_attr: str
    bad_class: str | None = None
    """The positive class, if it is bad to get."""
    user_id: str | None = None
    unlabelled: int | None = None
    """The label's mark for no label. Any label above 1 then counts as 1."""
    left_out: tuple[str, ...] = ()
    """Columns that are no features unless a run asks."""


def _pokec(stem: str, users: str, edges: str) -> DataSet:
    files = {"users": f"{stem}.csv", "edges": f"{stem}_relationship.txt"}
    return DataSet(
        downloads={f"{_FAIRGNN}pokec/{files['users']}": users, f"{_FAIRGNN}pokec/{files['edges']}": edges},
        files=files,
        user_id="user_id",
        label="I_am_working_in_field",
        sens_attr="region",
        unlabelled=-1,
    )


DATA_SETS = {
    "nba": DataSet(
        downloads={
            f"{_FAIRGNN}NBA/nba.csv": "fe295195cff01f20b785fe9de1e24062123cb146bdae080ce8b3ea8315d45b80",
            f"{_FAIRGNN}NBA/nba_relationship.txt": (
                "14c73245e5d6b6457cce7504e2bb0ded6b81155e25bf0e7d23793df7c01b4873"
            ),
        },
        files={"users": "nba.csv", "edges": "nba_relationship.txt"},
        user_id="user_id",
        label="SALARY",
        sens_attr="country",
        unlabelled=-1,
    ),
    "german": DataSet(
        downloads={
            f"{_NIFTY}german/german.csv": "49cc549b1ca3f1650e3bdcd8cfce62313c763abfbcbf785d32b07fb76ae078ca",
            f"{_NIFTY}german/german_edges.txt": (
                "404d107384e05a14ce9befe04a710d7df0a7492095569dc35ffb5d47742ee300"
            ),
        },
        files={"users": "german.csv", "edges": "german_edges.txt"},
        label="GoodCustomer",
        sens_attr="Gender",
        left_out=("PurposeOfLoan", "OtherLoansAtStore"),
    ),
    "bail": DataSet(
        downloads={
            f"{_FAIRVGNN}bail.zip": "8b72929bbb2bcdeed16098120fcf995b66eeff6ac172c159d91f0b449265f062"
        },
        files={"users": "bail.csv", "edges": "bail_edges.txt"},
        label="RECID",
        sens_attr="WHITE",
        bad_class="1",
        left_out=("TIME",),  # TIME > 0 is the label in 99.4% of rows
    ),
    "credit": DataSet(
        downloads={
            f"{_NIFTY}credit/credit.csv": "5d7a93f25a09dd1648c78b5e0c6a883ca832ee88259d89dfe1062e8c848bfe5d"
        },
        files={"users": "credit.csv", "edges": "credit_edges.txt"},
        label="NoDefaultNextMonth",
        sens_attr="Age",
        left_out=("Single",),
    ),
    "pokec-z": _pokec(
        "region_job",
        "62f299e688cc07c29fa36f0d4c0f1c15137bd0fdced5931eec15e724e4bda3cd",
        "a34945943c13a8790439c2230bfb00e6573bb82fe781ccc30a295276b825acf8",
    ),
    "pokec-n": _pokec(
        "region_job_2",
        "2b236a694fe861c826333d5174d8bf779c787072c73c40c185990d93c8ae9a3c",
        "bab0f431bae94a91a142b03e7f49f53acf981db403d6d38f788cabe51ab17546",
    ),
    "movielens-100k": DataSet(
        downloads={
            f"{_GROUPLENS}ml-100k.zip": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"
        },
        files={"users": "u.user", "items": "u.item", "clicks": "u.data"},
        label="gender",
        sens_attr="bin_age",
    ),
    "movielens-1m": DataSet(
        downloads={
            f"{_GROUPLENS}ml-1m.zip": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"
        },
        files={"users": "users.dat", "items": "movies.dat", "clicks": "ratings.dat"},
        label="gender",
        sens_attr="bin_age",
    ),
}
# Credit's links follow from its table, so they need no file.
DERIVED = {"credit_edges.txt"}


def data_set_name(data: str) -> str | None:
    name = data.lower().replace("_", "-")
    return name if name in DATA_SETS else None
