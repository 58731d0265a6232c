"""NumPy's file format, read without pickles."""

import io
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from gnnfair.data_process.files import File
from gnnfair.errors import InputError

TABLE_SUFFIX = "_feature.npy"  # of RHGN's attribute tables


def read_npy(file: File) -> NDArray:
    content = io.BytesIO(file.read_bytes())
    try:
        return np.lib.format.read_array(content, allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError) as error:
        raise InputError(f"{file} is not a whole NumPy array of numbers: {error}") from error
