"""A text file, plain or gzipped, as blocks of whole lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 64 << 20
SAMPLE_BYTES = 1 << 20


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def unpacked(path: Path) -> Iterator[Any]:
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}.") from None


def blocks(path: Path, encoding: str, size: int, verbatim: bool = False) -> Iterator[str]:
    """Yield whole lines. Unless `verbatim`, every kind of line end is read as a newline."""
    try:
        with (
            unpacked(path) as data,
            io.TextIOWrapper(data, encoding, newline="" if verbatim else None) as file,
        ):
            text = file.read(size).removeprefix("\ufeff")
            while text:
                rest = file.readline(MAX_ROW_BYTES)
                if len(rest) == MAX_ROW_BYTES:
                    raise ValueError(
                        f"{path} has a line longer than the limit of {MAX_ROW_BYTES >> 20} MB."
                    )
                text += rest
                yield text if text.endswith(("\n", "\r")) else text + "\n"
                text = file.read(size)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Name the file's encoding, such as --encoding cp1252 "
            "or --encoding utf-16 for a file saved on Windows."
        ) from error


def sample(path: Path, encoding: str, verbatim: bool = False) -> str:
    """The first lines of the file."""
    return next(blocks(path, encoding, SAMPLE_BYTES, verbatim), "")


def scaled_to_file(rows: int, path: Path) -> int | None:
    """Estimate the rows of a file from those of its sample."""
    if is_gzip(path):
        return None
    return round(rows * max(1.0, path.stat().st_size / SAMPLE_BYTES))
