"""Where each data set is published, and how the field uses it."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote

_FAIRGNN = (
    "https://raw.githubusercontent.com/EnyanDai/FairGNN/13cdca7627d7779a2396299cdc8edd3a790db7cc/dataset/"
)
_NIFTY = "https://raw.githubusercontent.com/chirag126/nifty/6c270c5ec736c5138d455609112cf6dfcc63dcca/dataset/"
_FAIRVGNN = (
    "https://raw.githubusercontent.com/yuwvandy/FairVGNN/938f2e8d8da8c4bfc73b92c7953493a91f89244a/dataset/"
)
_GUIDE = (
    "https://raw.githubusercontent.com/weihaosong/GUIDE/f79d3b58b8d9430ab0e11e57fc391521b9b47220/dataset/"
)
_FACEBOOK = (
    "https://raw.githubusercontent.com/CUAI/Non-Homophily-Benchmarks/"
    "af14a88470d30b1dadd3803d911dfc1064bcf172/data/facebook100/"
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
    categorical: tuple[str, ...] = ()
    """Features whose numbers are only names."""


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


def _facebook(file: str, checksum: str) -> DataSet:
    return DataSet(
        downloads={_FACEBOOK + quote(file): checksum},
        files={"users": file},
        label="gender",
        sens_attr="student",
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
    "income": DataSet(
        downloads={
            f"{_GUIDE}income/income.csv": "eba651aa5919a361985a5971f59acdd95ff022254493a505f8b4fe74008deb82",
            f"{_GUIDE}income/income_edges.txt": (
                "4922cf9b602a0099a89dca6ad9186f39121d0d09859686900cdfaf1f6c8e1a8a"
            ),
        },
        files={"users": "income.csv", "edges": "income_edges.txt"},
        label="income",
        sens_attr="race",
        categorical=(
            "workclass",
            "education",
            "marital-status",
            "occupation",
            "relationship",
            "native-country",
        ),
    ),
    "amherst41": _facebook(
        "Amherst41.mat", "3108e4b2edb01be05c5a61147583a40e61012820fff7eebe621dd26018caaf00"
    ),
    "cornell5": _facebook("Cornell5.mat", "d9ff76ae34e855cb77b0779a3a320f7f73f848901cb13352e2734c17804c4aec"),
    "johns-hopkins55": _facebook(
        "Johns Hopkins55.mat", "fc7243bf257155df03afbc397ab34b5f8eb8e75f40cd1603398e207a033ef50f"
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
    name = data.lower().replace("_", "-").replace(" ", "-")
    return name if name in DATA_SETS else None
