"""A text file, plain or gzipped, as blocks of whole lines."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 64 << 20
SAMPLE_BYTES = 1 << 20


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def blocks(path: Path, encoding: str, size: int) -> Iterator[str]:
    """Yield text that ends in a newline. Every kind of line end is read as a newline."""
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rt", encoding=encoding) as file:
            text = file.read(size).removeprefix("\ufeff")
            while text:
                rest = file.readline(MAX_ROW_BYTES)
                if len(rest) == MAX_ROW_BYTES:
                    raise ValueError(
                        f"{path} has a line longer than the limit of {MAX_ROW_BYTES >> 20} MB."
                    )
                text += rest
                yield text if text.endswith("\n") else text + "\n"
                text = file.read(size)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Name the file's encoding, such as --encoding cp1252 "
            "or --encoding utf-16 for a file saved on Windows."
        ) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}.") from None


def sample(path: Path, encoding: str) -> str:
    """The first lines of the file."""
    return next(blocks(path, encoding, SAMPLE_BYTES), "")


def scaled_to_file(rows: int, path: Path) -> int | None:
    """Estimate the rows of a file from those of its sample."""
    if is_gzip(path):
        return None
    return round(rows * max(1.0, path.stat().st_size / SAMPLE_BYTES))
