"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from countwise.files.options import ReadOptions
from countwise.files.read.header import position

BATCH_ROWS = 1 << 17
BATCH_BYTES = 32 << 20


@dataclass
class Piece:
    """Some rows of a file, with the number by which the user finds each."""

    columns: list[pa.Array]
    rows: NDArray[np.int64]
    empty_rows: int = 0  # left out of `columns` and `rows`


class Source(ABC):
    """One data file. `wanted` are the columns asked for, which help to find the header."""

    names: list[str]
    unit = "row"  # what `Piece.rows` counts
    part = ""  # which table of the file is read, if it has several
    header_advice = ""  # which flags help if the header was misread

    def __init__(self, path: Path, options: ReadOptions, wanted: Sequence[str]) -> None:
        self.path = path
        self.options = options
        self.notes: list[str] = []

    @abstractmethod
    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        """The columns at these distinct positions in `names`, from first row to last."""

    @abstractmethod
    def rows_hint(self) -> int | None:
        """About how many rows there are, if that is cheap to tell."""

    def position(self, name: str) -> int:
        return position(name, self.names, self.path, self.header_advice)

    def type(self, position: int) -> pa.DataType:
        return pa.string()

    def _note_total(self, last_row: Sequence[object]) -> None:
        """A report may end in a row of sums, which only its author can tell from data."""
        first = next(filter(None, (str(cell).strip('" :') for cell in last_row)), "")
        if first.casefold() in ("total", "totals", "grand total", "sum"):
            self.notes.append(
                f"{self.path}: the last row starts with {first!r} and was read as data. "
                "If it is a row of sums, delete it."
            )


@dataclass
class Cells:
    """One column of a piece, able to say where a bad value is."""

    values: pa.Array
    name: str
    source: Source
    rows: NDArray[np.int64]

    def error(self, index: int, problem: str) -> ValueError:
        place = f"{self.source.path}, {self.source.unit} {self.rows[index]}"
        return ValueError(f"{place}, column {self.name!r}: {problem}")

    def shown(self, index: int) -> str:
        text = str(self.values[index].as_py())
        return repr(text if len(text) <= 60 else text[:60] + "...")


def first_true(mask: pa.Array) -> int | None:
    index = pc.index(mask, True).as_py()
    return None if index < 0 else index


def piece_of(rows: Sequence[Sequence[str | None]], numbers: Sequence[int], width: int) -> Piece:
    """Turn rows of strings into columns, in which an empty cell is null."""
    columns = [pa.array([row[i] or None for row in rows], pa.string()) for i in range(width)]
    return Piece(columns, np.array(numbers, np.int64))
