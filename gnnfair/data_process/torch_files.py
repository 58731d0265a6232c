"""Files that torch saved, read without running their code or allocating what they merely claim.

torch's restricted loader runs no code. But it lets a pickle ask for a tensor or a bytearray of any
size, and checks no checksum, so the archive is checked and rewritten first.
"""

import io
import pickletools
import re
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from gnnfair.data_process.files import File
from gnnfair.errors import InputError

_HARMLESS = re.compile(
    r"collections\.OrderedDict|torch\._utils\._rebuild_(tensor_v2|parameter)|torch\.\w+Storage"
)


class _RefusedError(Exception):
    pass


def _encode(text: str, encoding: str) -> bytes:
    """Pickle stores bytes as Latin-1 text. Other codecs can double a value again and again."""
    return str.encode(text, "latin1")


def _bytearray(content: bytes = b"") -> bytes:
    """The real one also takes a size."""
    return bytes.__bytes__(content)


_REPLACED = {"_codecs.encode": _encode, "builtins.bytearray": _bytearray}


def load_restricted(file: File, what: str, stand_ins: Mapping[str, Any]) -> Any:
    """`stand_ins` take the place of the classes and functions that the file names."""
    content, stand_ins = file.read_bytes(), {**stand_ins, **_REPLACED}
    allowed: list[Any] = [(stand_in, f"stand_in.{name}") for name, stand_in in stand_ins.items()]
    try:
        with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
            return torch.load(_checked(content, stand_ins), weights_only=True, map_location="cpu")
    except Exception as error:  # a damaged pickle can raise anything
        cause = error if isinstance(error, _RefusedError) else "it is damaged or of another kind"
        raise InputError(f"{file} is not {what}: {cause}.") from error


def as_array(tensor: torch.Tensor) -> NDArray:
    # A stride of 0 lets a few bytes claim any size.
    if tensor.nbytes > tensor.untyped_storage().nbytes():
        raise ValueError("a tensor is larger than its data")
    return tensor.detach().numpy()


def _checked(content: bytes, stand_ins: Mapping[str, Any]) -> io.BytesIO:
    if content.startswith(b"\x80"):
        raise _RefusedError("it is a bare pickle. Save it again with torch.save, from torch 1.6 or newer")
    checked = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as given, zipfile.ZipFile(checked, "w") as copy:
        if sum(member.file_size for member in given.infolist()) > len(content):
            raise _RefusedError("it claims more data than it holds")
        for member in given.infolist():
            data = given.read(member)
            is_pickle = member.filename.lower().endswith(".pkl")
            copy.writestr(member.filename, _renamed(data, stand_ins) if is_pickle else data)
    checked.seek(0)
    return checked


def _renamed(pickled: bytes, stand_ins: Mapping[str, Any]) -> bytes:
    """Point each name at its stand-in, since torch's own list of allowed names wins over ours."""
    parts, start = [], 0
    for operation, argument, position in pickletools.genops(pickled):
        if operation.name == "GLOBAL" and position is not None:
            name = str(argument).replace(" ", ".").replace("__builtin__", "builtins")
            if name in stand_ins:
                parts += [pickled[start:position], f"cstand_in\n{name}\n".encode()]
                start = position + len(str(argument)) + 2
            elif not _HARMLESS.fullmatch(name):
                raise _RefusedError(f"it would call {name!r}, which is not allowed")
    return b"".join([*parts, pickled[start:]])
