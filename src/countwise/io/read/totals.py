"""The row of sums that a report has under its data."""

import re
from collections.abc import Iterable, Iterator, Sequence

from countwise.io.read.dialect import Dialect
from countwise.io.read.header import Rows, shortened
from countwise.io.read.source import Source

_WORD = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum)\b|(totale|totaal|totaux|summe|gesamt\w*|итого|合计|合計)\b",
    re.IGNORECASE,
)
_LONGEST_LINE = 100_000
_AMOUNT = re.compile(r"[-+−(]?\s*[$€£¥]?\s*\d[\d.,'’\s]*([eE][+-]?\d+)?[$€£¥%)]?")


def without_sums(
    blocks: Iterable[bytes], dialect: Dialect, first_rows: Rows, source: Source
) -> Iterator[bytes]:
    """Blocks of delimited text. A line that starts like sums waits to see if it is the last."""
    held, cells = b"", [""]
    for block in blocks:
        data = held + block
        filled = _filled_length(data, dialect)
        start = max(data.rfind(end, 0, filled) for end in b"\r\n") + 1
        line = data[start : start + _LONGEST_LINE].splitlines()[0]
        whole = len(line) < _LONGEST_LINE and line.count(b'"') % 2 == 0  # not the end of a cell
        cells = next(iter(dialect.first_records(f"{line.decode()}\n", 1)), []) if whole else []
        data, held = (data[:start], data[start:]) if starts_like_sums(cells) else (data, b"")
        yield data
    if held and not skips_last_row(cells, first_rows, source):
        yield held


def _filled_length(data: bytes, dialect: Dialect) -> int:
    """That of the text without the empty cells at its end. Mostly it need not be copied."""
    empty, tail = f'{dialect.delimiter}" \r\n'.encode(), data[-_LONGEST_LINE:]
    filled = tail.rstrip(empty)
    return len(data) - len(tail) + len(filled) if filled else len(data.rstrip(empty))


def starts_like_sums(cells: Sequence[str]) -> bool:
    return bool(_WORD.match(next(filter(None, map(str.strip, cells)), "")))


def skips_last_row(cells: Sequence[str], first_rows: Rows, source: Source) -> bool:
    """Whether a table's last row holds sums. It is refused if it might as well be data.

    Total is also a brand, and a word that texts start with. A row of sums has only numbers
    beside it, and gaps in columns that the first rows all fill.
    """
    above = [row for row in first_rows if "".join(row).strip() and row != cells]
    if source.options.total_row == "keep" or not above or not starts_like_sums(cells):
        return False
    (at, word), *others = ((i, cell.strip()) for i, cell in enumerate(cells) if cell.strip())
    bare = bool(_WORD.fullmatch(word.rstrip(" :")))
    only_numbers = bool(others) and all(_AMOUNT.fullmatch(cell) for _, cell in others)
    gaps = any(
        not "".join(cells[i : i + 1]).strip() and all(map(str.strip, column))
        for i, column in enumerate(zip(*above, strict=False))
    )
    if source.options.total_row == "skip" or (bare and only_numbers and gaps):
        source.notes.append(f"{source.path}: skipped the last row, {shortened(word)!r}, as sums.")
        return True
    is_value = any(word == "".join(row[at : at + 1]).strip() for row in above)
    if gaps or (bare and only_numbers and not is_value):
        raise ValueError(
            f"{source.path}: the last row starts with {shortened(word)!r}, and may hold sums or "
            "data. Pass --total-row skip or --total-row keep."
        )
    return False
