"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from countwise.io.optional_pandas import in_microseconds
from countwise.io.options import ReadOptions
from countwise.io.read.header import position, shortened
from countwise.io.read.stored_file import StoredFile, unpacked

# A batch is counted at once. The more rows it has, the fewer keys go into the table twice.
BATCH_ROWS = 1 << 18
BATCH_BYTES = 32 << 20
_PIECE_ROWS, _PIECE_BYTES = 1 << 14, 2 << 20  # smaller pieces are joined before any other work
KEPT_BYTES = 64 << 20

_Rows = TypeVar("_Rows", bound="HasRows")


class HasRows(Protocol):
    @property
    def columns(self) -> list[pa.Array]: ...

    @property
    def rows(self) -> NDArray[np.int64]: ...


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
    advice = ""  # what may help if a column is not found
    is_sheet = False  # whether it is rows of cells as people see them, the header among them

    def __init__(self, file: StoredFile, options: ReadOptions, wanted: Sequence[str]) -> None:
        self.file = file
        self.path = file.path
        self.options = options
        self.notes: list[str] = []
        self.currencies: dict[str, str] = {}  # the first that was met in each column of amounts

    @abstractmethod
    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        """The columns at these distinct positions in `names`, from first row to last."""

    @abstractmethod
    def rows_hint(self) -> int | None:
        """About how many rows there are, if that is cheap to tell."""

    def first_row(self) -> Sequence[object]:
        """The first row of data, with a cell for each of `names`."""
        pieces = self.pieces(range(len(self.names)))
        piece = next((piece for piece in pieces if len(piece.rows)), None)
        return [piece and value_at(piece.columns[i], 0) for i in range(len(self.names))]

    def position(self, name: str) -> int:
        return position(name, self.names, self.path, self.advice)

    def type(self, position: int) -> pa.DataType:
        return pa.string()

    def check_codes(self, cells: "Cells") -> None:  # noqa: B027 (most formats lose nothing)
        """Refuse keys or ids whose spelling the format may have lost."""

    def contents(self) -> Iterator[bytes]:
        """What a checksum is taken of."""
        return contents_of(self.file)


def contents_of(file: StoredFile) -> Iterator[bytes]:
    with unpacked(file.location) as stream:
        while block := stream.read(1 << 20):
            yield block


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
        return repr(shortened(str(self.values[index].as_py())))


def first_true(mask: pa.Array) -> int | None:
    index = pc.index(mask, True).as_py()
    return None if index < 0 else index


def piece_of(rows: Sequence[Sequence[str | None]], numbers: Sequence[int], width: int) -> Piece:
    """Turn rows of strings into columns, in which an empty cell is null."""
    columns = [pa.array([row[i] or None for row in rows], pa.string()) for i in range(width)]
    return Piece(columns, np.array(numbers, np.int64))


def value_at(column: pa.Array, index: int) -> object:
    """One cell as a Python value, or None if Python has none for it."""
    try:
        return in_microseconds(column[index : index + 1])[0].as_py()
    except (ValueError, OverflowError):
        return None


def in_batches(pieces: Iterable[_Rows]) -> Iterator[list[_Rows]]:
    return _runs(pieces, BATCH_ROWS, BATCH_BYTES)


def _runs(pieces: Iterable[_Rows], enough_rows: int, enough_bytes: int) -> Iterator[list[_Rows]]:
    held, rows, size = [], 0, 0
    for piece in pieces:
        held.append(piece)
        rows, size = rows + len(piece.rows), size + _size_of(piece)
        if rows >= enough_rows or size >= enough_bytes:
            yield held
            held, rows, size = [], 0, 0
    if held:
        yield held


class Reader:
    """Reads sources in pieces of a handy size, and keeps those of small ones for the next pass."""

    def __init__(self) -> None:
        self._kept: dict[StoredFile, _Kept] = {}
        self._size = 0

    def pieces(self, source: Source, positions: Sequence[int]) -> Iterator[Piece]:
        kept = self._kept.get(source.file)
        if kept and kept.source is source and set(positions) <= set(kept.positions):
            places = list(map(kept.positions.index, positions))
            yield from (replace(p, columns=[p.columns[i] for i in places]) for p in kept.pieces)
            return
        if kept := self._kept.pop(source.file, None):
            self._size -= kept.size
        room = KEPT_BYTES - self._size
        if source.file.location.stat().st_size * len(positions) > 2 * room * len(source.names):
            room = -1  # they will hardly fit, and fresh memory takes time
        runs = _runs(_sliced(source.pieces(positions)), min(_PIECE_ROWS, BATCH_ROWS), _PIECE_BYTES)
        pieces, size = [], 0
        for piece in map(_joined, runs):
            pieces.append(piece)
            if (size := size + _size_of(piece)) > room:
                pieces.clear()
            yield piece
        if size <= room:
            self._kept[source.file] = _Kept(source, positions, pieces, size)
            self._size += size


class _Kept(NamedTuple):
    source: Source
    positions: Sequence[int]
    pieces: list[Piece]
    size: int


def _size_of(piece: HasRows) -> int:
    return piece.rows.nbytes + sum(column.nbytes for column in piece.columns)


def _sliced(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        for start in range(0, max(len(piece.rows), 1), BATCH_ROWS):
            part = slice(start, start + BATCH_ROWS)
            columns = [column[part] for column in piece.columns]
            yield Piece(columns, piece.rows[part], 0 if start else piece.empty_rows)


def _joined(pieces: list[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    return Piece(
        [pa.concat_arrays(parts) for parts in zip(*(p.columns for p in pieces), strict=True)],
        np.concatenate([piece.rows for piece in pieces]),
        sum(piece.empty_rows for piece in pieces),
    )
