"""CSV and TSV.

Arrow parses each block that is regular. It reads past a stray quote without complaint, swallowing
rows, and cannot say where a fault is, so any other block goes through `Dialect.records`.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from countwise.files.options import ReadOptions
from countwise.files.read import lines as _lines
from countwise.files.read.header import SEARCHED_ROWS, accept, find_header
from countwise.files.read.source import Piece, Source, piece_of

_QUOTE_ADVICE = 'Put the whole cell in quotes, and write each quote inside it twice ("").'
_UNQUOTED_LINE = re.compile(r'(?=([^"\r\n]*))\1(?:\r\n?|\n)')


class _QuotedEmpty(str):
    """The cell `""`, which only a verbatim reading tells from an empty one."""

    __slots__ = ()


QUOTED_EMPTY = _QuotedEmpty()


class QuoteError(Exception):
    """A quoted cell goes on after its closing quote."""


class Dialect:
    """The syntax of records with one delimiter."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        ends = f"\\x{ord(delimiter):02x}\\r\\n"
        pad = "" if delimiter == " " else " *"
        inside = '[^"]*(?:""[^"]*)*'
        quotation = f'{pad}"[^"{ends}]*(?:""[^"{ends}]*)*"(?!")'  # as in: "Jaws" was fine
        plain = f'(?:{quotation}|(?!{pad}"))[^{ends}]*'
        quoted = f'{pad}"(?=({inside}))\\1'  # a lookahead is never backtracked into
        self._cell = re.compile(f'(?:{quoted}"{pad}|({plain}))(\\r\\n|[{ends}])')
        self._unclosed = re.compile(f"{quoted}\\Z")
        self._regular = f'^(?:(?:"{inside}"|{pad}(?:[^ "{ends}][^{ends}]*)?)[{ends}])*$'

    def records(self, text: str) -> Iterator[tuple[list[str], int]]:
        """Yield the cells and the end of each record, up to one that the text leaves open."""
        at = 0
        while at < len(text):
            if line := _UNQUOTED_LINE.match(text, at):
                at = line.end()
                yield line[1].split(self.delimiter), at
                continue
            cells, mark = [], self.delimiter
            while mark == self.delimiter:
                match = self._cell.match(text, at)
                if match is None:
                    if self._unclosed.match(text, at):
                        return
                    raise QuoteError
                quoted, plain, mark = match.groups()
                cells.append(plain if quoted is None else quoted.replace('""', '"') or QUOTED_EMPTY)
                at = match.end()
            yield cells, at

    def first_records(self, text: str, count: int) -> list[list[str]]:
        rows = []
        with suppress(QuoteError):  # reported, with its row, once the file is read
            for cells, _ in islice(self.records(text), count):
                rows.append(cells)
        return rows

    def regular_part(self, text: str) -> bytes:
        """Most of the text, cut between records, if Arrow reads its quotes as `records` does."""
        data = text.encode()
        if b'"' not in data:
            return data
        end, quotes = len(data), data.count(b'"')
        while quotes % 2:
            before = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1
            end, quotes = before, quotes - data.count(b'"', before, end)
        for part in (data[:end], data) if len(data) // 2 < end < len(data) else (data,):
            if pc.match_substring_regex(pa.scalar(part), self._regular).as_py():
                return part
        return b""


class Delimited(Source):
    """Rows are numbered as a spreadsheet shows them: a quoted line break starts no new row."""

    usual = ",\t;|"
    verbatim = False
    header_advice = " If the header was misread, pass --delimiter or --header-row."

    def __init__(self, path: Path, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(path, options, wanted)
        text = _lines.sample(path, options.encoding, self.verbatim)
        readings = []
        for delimiter in options.delimiter or self.usual:
            dialect = Dialect(delimiter)
            rows = dialect.first_records(text, options.header_row + SEARCHED_ROWS)
            if header := find_header(rows, wanted, options.header_row):
                readings.append((header, dialect, rows))
        if not readings and '"' in text.partition("\n")[0] and options.header_row == 1:
            raise ValueError(f"{path}, row 1: the quotes do not pair up. {_QUOTE_ADVICE}")
        best, self._dialect, rows = max(
            readings,
            key=lambda reading: (*reading[0].score, -reading[0].row, len(reading[0].names)),
            default=(None, dialect, []),
        )
        header = accept(best, path, options.header_row, self.notes)
        self.names, self._header_row = header.names, header.row
        if self.verbatim:
            self.names = rows[header.row - 1]
        self._named = max(i for i, name in enumerate(self.names) if name) + 1
        # Empty trailing columns may be in the header, in the rows or in both. One row that is
        # longer than the others is not that, but a delimiter that should have been quoted.
        widths = [len(row) for row in rows[header.row :] if "".join(row).strip()]
        self._width = max(self._named, max(widths, key=widths.count, default=0))

    def rows_hint(self) -> int | None:
        text = _lines.sample(self.path, self.options.encoding)
        rows = self._dialect.first_records(text, len(text))
        return _lines.scaled_to_file(max(0, len(rows) - self._header_row), self.path)

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        text, done, last_line = "", 0, ""
        encoding = self.options.encoding
        for block in _lines.blocks(self.path, encoding, _lines.BLOCK_BYTES, self.verbatim):
            still_open = bool(text) and '"' not in block
            text += block
            last_line = block[-1000:].rstrip(f"{self._dialect.delimiter} \n") or last_line
            if done < self._header_row:
                used = 0
                for _, end in islice(self._dialect.records(text), self._header_row - done):
                    used, done = end, done + 1
                text = text[used:]
            while text and done >= self._header_row and not still_open:
                parsed = self._by_arrow(text, positions, done)
                piece, text = parsed or self._by_record(text, positions, done)
                still_open = not parsed  # what `_by_record` leaves over is inside a quote
                done += len(piece.rows) + piece.empty_rows
                yield piece
            if len(text) > _lines.MAX_ROW_BYTES:
                limit = f"within the limit of {_lines.MAX_ROW_BYTES >> 20} MB a row"
                raise self._error(done + 1, f"a quote is not closed {limit}. {_QUOTE_ADVICE}")
        if text:
            raise self._error(done + 1, f"a quote is never closed. {_QUOTE_ADVICE}")
        self._note_total(last_line.rpartition("\n")[2].split(self._dialect.delimiter))

    def _by_arrow(self, text: str, positions: Sequence[int], done: int) -> tuple[Piece, str] | None:
        data = self._dialect.regular_part(text)
        if not data or text.startswith("\ufeff"):  # Arrow would drop the mark
            return None
        surplus = range(len(self.names), self._width)
        try:
            columns = self._parse(data, [*positions, *surplus])
        except pa.ArrowInvalid:
            return None
        if surplus and not _blank(columns[len(positions) :]).all():
            return None
        piece = Piece(columns[: len(positions)], np.arange(len(columns[0])) + done + 1)
        if _blank(columns).any():
            if self._width == 1:
                return None
            keep = ~_blank(self._parse(data, range(self._width)))
            kept = [column.filter(keep) for column in piece.columns]
            piece = Piece(kept, piece.rows[keep], int((~keep).sum()))
        return piece, text[len(data) if text.isascii() else len(data.decode()) :]

    def _parse(self, data: bytes, positions: Sequence[int]) -> list[pa.Array]:
        names = list(map(str, positions))
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                column_names=list(map(str, range(self._width))),
                block_size=len(data) + 1,
                use_threads=False,
            ),
            csv.ParseOptions(
                delimiter=self._dialect.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not self.verbatim,
                check_utf8=False,
            ),
        )
        return [column.chunk(0) for column in table.combine_chunks().columns]

    def _by_record(self, text: str, positions: Sequence[int], done: int) -> tuple[Piece, str]:
        rows, numbers, number, start = [], [], done, 0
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
        return piece, text[start:]

    def _check_width(self, cells: list[str], number: int) -> None:
        usual = len(cells) in (self._width, self._named, len(self.names))
        if usual and not "".join(cells[len(self.names) :]).strip():
            return
        mark = self._dialect.delimiter
        cause = (
            f"A cell that holds {mark!r} must be in quotes."
            if len(cells) > len(self.names)
            else "The row is cut short, or a cell with a line break is not in quotes."
        )
        raise self._error(
            number,
            f"the header has {len(self.names)} cells and this row has {len(cells)}. {cause} "
            f"If the separator is not {mark!r} or the header is not row {self._header_row}, "
            "pass --delimiter or --header-row.",
        )

    def _error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, row {row}: {problem}")


class TabDelimited(Delimited):
    usual = "\t,;|"


class Verbatim(Delimited):
    """Keeps line ends inside cells and spaces around names, and `""` is the empty text."""

    verbatim = True


def _blank(columns: Sequence[pa.Array]) -> NDArray[np.bool_]:
    """Which rows hold only white space."""
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        blank &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        if not blank.any():
            break
    return blank
