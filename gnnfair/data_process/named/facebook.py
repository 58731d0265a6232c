"""Facebook100: the friendships at a US college in 2005, in a MATLAB file (Traud, Mucha and Porter, 2012)."""

import io

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import loadmat

from gnnfair.data_process.files import File
from gnnfair.errors import InputError, require
from gnnfair.graph import Graph, UsualTask, undirected

# The columns of `local_info`. All are codes, and 0 is unknown.
_COLUMNS = ["status", "gender", "major", "second_major", "dorm", "year", "high_school"]
_FEATURES = ["major", "second_major", "dorm", "year"]
_STUDENT = 1


def read_college(file: File) -> Graph:
    content = io.BytesIO(file.read_bytes())
    try:
        stored = loadmat(content, variable_names=["A", "local_info"])
    except Exception as error:  # a damaged file can raise anything
        raise InputError(f"{file} is not a whole MATLAB file of version 7.2 or older: {error}") from error
    friends, codes = stored.get("A"), stored.get("local_info", np.zeros(0))
    require(
        sparse.issparse(friends)
        and friends.shape[0] == friends.shape[1]
        and isinstance(codes, np.ndarray)
        and codes.shape == (friends.shape[0], len(_COLUMNS))
        and codes.dtype.kind in "iuf"
        and (codes % 1 == 0).all(),
        f"{file} is not a Facebook100 file. It needs the sparse matrix A, and local_info with "
        f"{len(_COLUMNS)} codes for each user.",
    )
    columns = pd.DataFrame(codes.astype(np.int64), columns=_COLUMNS).astype("Int64").mask(codes == 0)
    # There are thousands of high schools, too many for a column each, so they are a field.
    schools, _ = pd.factorize(columns["high_school"], sort=True)
    return Graph(
        users=columns[["gender", "status"]].assign(student=(columns["status"] == _STUDENT).astype("Int64")),
        features=columns[_FEATURES].astype("category"),
        fields=(schools[:, None] + 1).astype(np.int32),
        links=undirected(*friends.nonzero(), n_users=len(columns)),
        name=file.name.rpartition(".")[0],
        usual=UsualTask(label="gender", sens_attr=("student",), has_unknown_groups=True),
        legend={"student": {"0": "any other status", "1": "a student"}},
    )
