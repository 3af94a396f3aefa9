"""A text file, plain or compressed, as blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa

from countwise.io.read.stored_file import StoredFile, is_packed, unpacked

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 64 << 20
SAMPLE_BYTES = 1 << 20
_LONGEST_SAMPLE = 8 << 20


@contextmanager
def opened(file: StoredFile, encoding: str) -> Iterator[IO[str]]:
    """Every kind of line end is read as a newline."""
    with _naming_encoding(file, encoding), unpacked(file.location) as data:
        yield io.TextIOWrapper(data, encoding)


def utf8_blocks(file: StoredFile, encoding: str, size: int) -> Iterator[bytes]:
    """Yield UTF-8 that ends with a line end of any kind.

    Making a `str` of it, and bytes again for a kernel, would take longer than splitting it.
    """
    with _naming_encoding(file, encoding), unpacked(file.location) as data:
        if codecs.lookup(encoding).name != "utf-8":
            data = pa.transcoding_input_stream(pa.input_stream(data), encoding, "utf-8")
        held = bytearray(data.read(3).removeprefix(codecs.BOM_UTF8))  # the start of a line
        while more := data.read(size):
            end = _after_last_line(more)
            if len(held) + (_first_line_length(more) if end else len(more)) >= MAX_ROW_BYTES:
                raise ValueError(
                    f"{file.path} has a line longer than the limit of {MAX_ROW_BYTES >> 20} MB."
                )
            if end:
                block, held = b"".join([held, memoryview(more)[:end]]), bytearray()
                yield _checked(block)
            held += more[end:]
        if held:
            yield _checked(bytes(held) + b"\n" * (held[-1] not in b"\r\n"))


def blocks(file: StoredFile, encoding: str, size: int, verbatim: bool = False) -> Iterator[str]:
    return (as_text(block, verbatim) for block in utf8_blocks(file, encoding, size))


def as_text(block: bytes, verbatim: bool = False) -> str:
    """Unless `verbatim`, every kind of line end becomes a newline."""
    return io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="" if verbatim else None).read()


def sample(file: StoredFile, encoding: str, verbatim: bool = False) -> str:
    """The first lines of the file, without a last one that is far longer than the others."""
    text = ""
    for block in blocks(file, encoding, SAMPLE_BYTES, verbatim):
        if text and len(block) > _LONGEST_SAMPLE:
            break
        if len(text := text + block) > SAMPLE_BYTES // 2:
            break
    return text


def scaled_to_file(rows: int, file: StoredFile) -> int | None:
    """Estimate the rows of a file from those of its sample."""
    if is_packed(file.location):
        return None
    return round(rows * max(1.0, file.location.stat().st_size / SAMPLE_BYTES))


def _after_last_line(data: bytes) -> int:
    """Where the last whole line ends. A final `\\r` may be half of a line end."""
    newline = data.rfind(b"\n")
    return max(newline, data.rfind(b"\r", newline + 1, -1)) + 1


def _first_line_length(data: bytes) -> int:
    return min(place for place in map(data.find, b"\r\n") if place >= 0)


def _checked(block: bytes) -> bytes:
    offsets = np.array([0, len(block)], np.int64)
    pa.LargeStringArray.from_buffers(1, *map(pa.py_buffer, (offsets, block))).validate(full=True)
    return block


@contextmanager
def _naming_encoding(file: StoredFile, encoding: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowInvalid) as error:
        raise ValueError(
            f"{file.path} is not {encoding} text. Name the file's encoding, such as --encoding "
            "cp1252 or --encoding utf-16 for a file saved on Windows. If it is no text at all, "
            "pass --format, or end its name in .gz or the like if it is compressed."
        ) from error
