"""A text file, plain or gzipped, as blocks of whole lines."""

import codecs
import gzip
import io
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
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    lines, rest = 0, ""
    with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
        while True:
            try:
                data = file.read(size)
                text = rest + decoder.decode(data, final=not data)
            except UnicodeError as error:
                raise _undecodable(path, encoding, lines, error) from None
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise ValueError(f"{path} is not a whole gzip file: {error}.") from None
            if not lines:
                text = text.removeprefix("\ufeff")
            if not data:
                if text:
                    yield text.removesuffix("\n") + "\n"
                return
            end = text.rfind("\n") + 1
            rest = text[end:]
            if len(rest) > MAX_ROW_BYTES:
                raise ValueError(
                    f"{path}, line {lines + 1}: the line is longer than the limit of "
                    f"{MAX_ROW_BYTES >> 20} MB."
                )
            if end:
                lines += text.count("\n")
                yield text[:end]


def sample(path: Path, encoding: str) -> str:
    """The first lines of the file."""
    return next(blocks(path, encoding, SAMPLE_BYTES), "")


def scaled_to_file(rows: int, path: Path) -> int | None:
    """Estimate the rows of a file from those of its sample."""
    if is_gzip(path):
        return None
    return round(rows * max(1.0, path.stat().st_size / SAMPLE_BYTES))


def _undecodable(path: Path, encoding: str, lines: int, error: UnicodeError) -> ValueError:
    if isinstance(error, UnicodeDecodeError):
        lines += error.object[: error.start].count(b"\n")
    return ValueError(
        f"{path}, line {lines + 1}: this is not {encoding} text. Name the file's encoding, "
        "such as --encoding cp1252 or --encoding utf-16 for a file saved on Windows."
    )
