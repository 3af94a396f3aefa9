"""Excel and OpenDocument workbooks. Cells become the text that a CSV export would hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from countwise.core.names import listing
from countwise.files.options import ReadOptions
from countwise.files.read.header import SEARCHED_ROWS, Header, accept, find_header, folded
from countwise.files.read.source import Piece, Source, piece_of

_PIECE_ROWS = 10_000


class Workbook(Source):
    header_advice = " If the header was misread, pass --sheet or --header-row."

    def __init__(self, path: Path, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(path, options, wanted)
        found: list[tuple[Header, str, int]] = []
        with self._opened() as book:
            sheets = self._sheets(book.sheet_names)
            for name in sheets:
                sheet = book.get_sheet_by_name(name)
                first = islice(_rows(sheet), options.header_row + SEARCHED_ROWS)
                rows = [[self._text(cell) for cell in row] for row in first]
                if header := find_header(rows, wanted, options.header_row):
                    found.append((header, name, sheet.end[0] + 1))
        best, self._sheet, self._height = max(
            found, key=lambda item: item[0].score, default=(None, "", 0)
        )
        self.part = self._sheet
        header = accept(best, path, options.header_row, self.notes)
        self.names, self._header_row = header.names, header.row
        rivals = [name for other, name, _ in found if other.matches == header.matches]
        if len(rivals) > 1 and 0 < header.matches == len(set(map(folded, wanted))):
            raise ValueError(
                f"{path}: the sheets {listing(rivals)} all have these columns. "
                "Pick one with --sheet."
            )
        if len(found) > 1:
            self.notes.append(f"{path}: read the sheet {self._sheet!r} (--sheet picks another).")

    def rows_hint(self) -> int:
        return self._height - self._header_row

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        with self._opened() as book:
            sheet = book.get_sheet_by_name(self._sheet)
            below = _unmerged(sheet, self._header_row)
            last_row: list[object] = []
            while chunk := list(islice(below, _PIECE_ROWS)):
                kept = {number: row for number, row in chunk if any(str(c).strip() for c in row)}
                rows = [[self._text(row[i]) for i in positions] for row in kept.values()]
                piece = piece_of(rows, list(kept), len(positions))
                piece.empty_rows = len(chunk) - len(kept)
                last_row = kept[max(kept)] if kept else last_row
                yield piece
        self._note_total(last_row)

    def _sheets(self, names: list[str]) -> list[str]:
        choice = self.options.sheet
        if choice is None:
            return names
        if named := [name for name in names if folded(name) == folded(choice)]:
            return [choice] if choice in named else named[:1]
        if choice.isdecimal() and 1 <= int(choice) <= len(names):
            return [names[int(choice) - 1]]
        raise ValueError(f"{self.path} has no sheet {choice!r}. --sheet takes {listing(names)}.")

    def _text(self, cell: object) -> str:
        if isinstance(cell, bool):
            return "true" if cell else "false"
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self.options.decimal)
        if isinstance(cell, datetime) and cell.time() == time():
            return str(cell.date())
        return str(cell)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ImportError:
            raise ValueError(
                f"{self.path} is a workbook. To read it, run: pip install 'countwise[excel]'"
            ) from None
        try:
            with self.path.open("rb") as file:
                yield CalamineWorkbook.from_filelike(file)
        except CalamineError as error:
            raise ValueError(
                f"{self.path} cannot be read as a workbook (for another kind of file, pass "
                f"--format): {error}"
            ) from None


def _rows(sheet: Any) -> Iterator[list[object]]:
    return iter(()) if sheet.end is None else sheet.iter_rows()


def _unmerged(sheet: Any, skipped: int) -> Iterator[tuple[int, list[object]]]:
    """The numbered rows after the first `skipped`. A merged cell gives each row its value."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        starts.setdefault(top, []).append((left - sheet.start[1], bottom))
    spans: list[tuple[int, int, object]] = []
    for index, row in islice(enumerate(_rows(sheet)), skipped, None):
        spans = [span for span in spans if index <= span[1]]
        spans += [(at, end, row[at]) for at, end in starts.get(index, ()) if 0 <= at < len(row)]
        for at, _, value in spans:
            row[at] = value
        yield index + 1, row
