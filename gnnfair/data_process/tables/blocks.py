"""A text file as blocks of whole lines in UTF-8."""

import codecs
import io
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from gnnfair.data_process.files import File
from gnnfair.errors import InputError, warn

BLOCK_BYTES = 1 << 23
_MAX_LINES_A_CELL = 1000
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]


def text_blocks(file: File, head: bytes, on_read: Callable[[int], object]) -> Iterator[bytes]:
    """`head` is the start of the content. `on_read` takes the number of stored bytes read so far."""
    is_wide = b"\0" in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf_8" if is_wide else None
    try:
        with file.unpacked() as (stream, position):
            if is_wide:
                blocks = _recoded(stream, _encoding_of(file, head), "utf_8")
            elif b"\r" in head and b"\n" not in head:
                blocks = _recoded(stream, "latin_1", "latin_1")  # for its line ends alone
            else:
                blocks = _lines(stream, b'"')
            for block in blocks:
                # The first accent may come anywhere.
                if encoding is None and not block.isascii():
                    encoding = _encoding_of(file, block)
                if encoding not in (None, "utf_8"):
                    block = block.decode(str(encoding)).encode()
                on_read(position())
                yield (block if block.endswith(b"\n") else block + b"\n").removeprefix(codecs.BOM_UTF8)
    except UnicodeError as error:
        raise InputError(f"{file} mixes encodings or is cut short: {error}. Save it in UTF-8.") from error


def _lines(stream: Any, quote: Any) -> Iterator[Any]:
    """Cut only at line ends outside quotes. A stray quote has no partner, so the search has a limit."""
    while block := stream.read(BLOCK_BYTES):
        block += stream.readline()
        is_open = quote in block and block.count(quote) % 2 == 1
        rest: list[Any] = []
        while is_open and len(rest) < _MAX_LINES_A_CELL and (line := stream.readline()):
            rest.append(line)
            is_open ^= line.count(quote) % 2 == 1
        yield block[:0].join([block, *rest])


def _recoded(stream: Any, source: str, target: str) -> Iterator[bytes]:
    text = io.TextIOWrapper(stream, source)
    return (block.encode(target) for block in _lines(text, '"'))


def _encoding_of(file: File, content: bytes) -> str:
    import charset_normalizer

    readings = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    if b"\0" not in content and any("utf_8" in one.could_be_from_charset for one in readings):
        return "utf_8"  # other encodings are hardly ever valid UTF-8, however odd the names in it look
    best = readings.best()
    if best is None or "\0" in str(best):
        cause = "it holds NUL bytes" if b"\0" in content else "its encoding is unknown"
        raise InputError(f"{file} is not text, Parquet or xlsx: {cause}. Save it as CSV in UTF-8.")
    if not best.encoding.startswith("utf"):
        _note_guess(str(file), best.encoding)
    return best.encoding


@cache
def _note_guess(place: str, encoding: str) -> None:
    warn(f"{place} is not UTF-8, and is read as {encoding}. If its names look wrong, save it in UTF-8.")
