"""CSV and TSV.

The compiled splitter takes the records that are regular. From any other on, the rest of a block
goes through `Dialect.records`, which knows what people type and can say where a fault is.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from countwise.core.arrays import Scratch
from countwise.io.options import ReadOptions
from countwise.io.read import lines
from countwise.io.read.dialect import QUOTED_EMPTY, Dialect, QuoteError
from countwise.io.read.header import MAX_CELLS, accept, first_filled, usual_width
from countwise.io.read.layout import find_layout, quoting_style
from countwise.io.read.source import Piece, Source, piece_of
from countwise.io.read.splitter import Records
from countwise.io.read.stored_file import StoredFile
from countwise.io.read.totals import without_sums
from countwise.io.read.values import bytes_of

_QUOTE_ADVICE = (
    'Put the whole cell in quotes, and write each quote inside it twice (""). If quotes are plain '
    'characters in this file, pass --quote none; if it writes \\", pass --quote backslash.'
)


class Delimited(Source):
    """Rows are numbered as a spreadsheet shows them: a quoted line break starts no new row."""

    is_sheet = True
    verbatim = False

    def __init__(self, file: StoredFile, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(file, options, wanted)
        text = lines.sample(file, options.encoding, self.verbatim)
        layout = find_layout(text, file, wanted, options)
        if layout is None and '"' in text.partition("\n")[0] and not options.header_row:
            raise self._error(1, f"the quotes do not pair up. {_QUOTE_ADVICE}")
        header = accept(layout.header if layout else None, self.path, wanted, options, self.notes)
        assert layout is not None
        self.names, self._header_row, self._dialect = header.names, header.row, layout.dialect
        self.advice = header.advice("--delimiter or --header-row")
        self._first_rows = layout.rows[header.row :]
        if self.verbatim and header.row and not options.names:
            self.names = layout.rows[header.row - 1]
        self._named = max(i for i, name in enumerate(self.names) if name) + 1
        # Empty trailing columns may be in the header, in the rows or in both. One row that is
        # longer than the others is not that, but a delimiter that should have been quoted.
        self._width = max(self._named, usual_width(self._first_rows))
        self._widths = {self._width, self._named, len(self.names)}
        self._quote_is_known = self.verbatim or options.quote is not None

    def first_row(self) -> Sequence[object]:
        return first_filled(self._first_rows, len(self.names))

    def rows_hint(self) -> int | None:
        text = lines.sample(self.file, self.options.encoding)
        rows = self._dialect.first_records(text, len(text))
        return lines.scaled_to_file(max(0, len(rows) - self._header_row), self.file)

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        data, done, scratch = b"", 0, Scratch()
        blocks = lines.utf8_blocks(self.file, self.options.encoding, lines.BLOCK_BYTES)
        if not self.verbatim:
            blocks = without_sums(blocks, self._dialect, self._first_rows, self)
        for block in blocks:
            if not self._quote_is_known and b'"' in block:
                mark = self._dialect.delimiter
                quote = quoting_style(self, mark, self._widths, self._header_row)
                self._dialect, self._quote_is_known = Dialect(mark, quote), True
            still_open = bool(data) and b'"' not in block
            data += block
            if done < self._header_row:
                data, done = self._past_header(data, done)
            while data and done >= self._header_row and not still_open:
                parsed = self._by_splitter(data, positions, done, scratch)
                piece, data = parsed or self._by_record(data, positions, done)
                still_open = not parsed  # what `_by_record` leaves over is inside a quote
                done += len(piece.rows) + piece.empty_rows
                yield piece
            if len(data) > lines.MAX_ROW_BYTES:
                limit = f"within the limit of {lines.MAX_ROW_BYTES >> 20} MB a row"
                raise self._error(done + 1, f"a quote is not closed {limit}. {_QUOTE_ADVICE}")
        if data:
            raise self._error(done + 1, f"a quote is never closed. {_QUOTE_ADVICE}")

    def _past_header(self, data: bytes, done: int) -> tuple[bytes, int]:
        used, text = 0, data.decode("latin-1")  # so that a character is a byte
        try:
            for _, end in islice(self._dialect.records(text), self._header_row - done):
                used, done = end, done + 1
        except QuoteError:
            raise self._error(done + 1, f"the quotes do not pair up. {_QUOTE_ADVICE}") from None
        return data[used:], done

    def _by_splitter(
        self, data: bytes, positions: Sequence[int], done: int, scratch: Scratch
    ) -> tuple[Piece, bytes] | None:
        records = Records(data, self._dialect, self._width, scratch)
        surplus = range(len(self.names), self._width)
        if not len(records.numbers) or (surplus and not _blank(records.columns(surplus)).all()):
            return None
        columns = records.columns(positions, self.verbatim)
        if not self.verbatim and b'"' in data and b"\r" in data:
            columns = list(map(_with_newlines, columns))
        piece = Piece(columns, records.numbers + (done + 1), records.n_empty)
        if _blank(columns).any():
            if self._width == 1:
                return None
            keep = ~_blank(records.columns(range(self._width), self.verbatim))
            kept = [column.filter(keep) for column in columns]
            piece = Piece(kept, piece.rows[keep], piece.empty_rows + int((~keep).sum()))
        return piece, records.rest

    def _by_record(self, data: bytes, positions: Sequence[int], done: int) -> tuple[Piece, bytes]:
        text, rows, numbers, number, start = lines.as_text(data, self.verbatim), [], [], done, 0
        try:
            for cells, end in self._dialect.records(text):
                number += 1
                # In a file of one column, "" is how a missing value is written.
                if "".join(cells).strip() or (self._width == 1 and '"' in text[start:end]):
                    self._check_width(cells, number)
                    rows.append([cells[i] for i in positions])
                    numbers.append(number)
                start = end
        except QuoteError:
            raise self._error(number + 1, f"the quotes do not pair up. {_QUOTE_ADVICE}") from None
        piece = piece_of(rows, numbers, len(positions))
        if self.verbatim:
            piece.columns = [
                pa.array(
                    [r[i] if r[i] or r[i] is QUOTED_EMPTY else None for r in rows], pa.string()
                )
                for i in range(len(positions))
            ]
        piece.empty_rows = number - done - len(rows)
        return piece, text[start:].encode()

    def _check_width(self, cells: list[str], number: int) -> None:
        if len(cells) in self._widths and not "".join(cells[len(self.names) :]).strip():
            return
        mark = self._dialect.delimiter
        cause = (
            f"A cell that holds {mark!r} must be in quotes."
            if len(cells) > len(self.names)
            else "The row is cut short, or a cell with a line break is not in quotes."
        )
        found = f"over {MAX_CELLS:,}" if len(cells) > MAX_CELLS else len(cells)
        usual = "the header has" if self._header_row else "the table has"
        raise self._error(
            number,
            f"{usual} {len(self.names)} cells and this row has {found}. {cause} If the separator "
            f"is not {mark!r} or the header was misread, pass --delimiter or --header-row.",
        )

    def _error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, row {row}: {problem}")


class Verbatim(Delimited):
    """Keeps line ends inside cells and spaces around names, and `""` is the empty text."""

    verbatim = True


def _with_newlines(column: pa.Array) -> pa.Array:
    """A line break inside a cell is the same, whichever system saved the file."""
    if not (bytes_of(column) == ord("\r")).any():
        return column
    return pc.replace_substring(pc.replace_substring(column, "\r\n", "\n"), "\r", "\n")


def _blank(columns: Sequence[pa.Array]) -> NDArray[np.bool_]:
    """Which rows hold only white space."""
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        if not column.null_count and bytes_of(column).min(initial=127) > ord(" "):
            return np.zeros_like(blank)
        blank &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        if not blank.any():
            break
    return blank
