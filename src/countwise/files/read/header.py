"""Finding the header of a table, and the columns that the user named in it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from countwise.core.names import listing, unknown_column

SEARCHED_ROWS = 50
MAX_COLUMNS = 20_000


def folded(name: str) -> str:
    """What is left of a name when case, spacing and Unicode form are ignored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def position(name: str, names: Sequence[str], path: Path, advice: str) -> int:
    """Where a column is. `advice` is for a table that seems to have a single, other column."""
    found = [i for i, known in enumerate(names) if known and known == name]
    if not found:
        key = folded(name)
        found = [i for i, known in enumerate(names) if known and folded(known) == key]
    if not found:
        named = [known for known in names if known]
        raise ValueError(f"{path}: {unknown_column(name, named)}{advice * (len(named) == 1)}")
    if len(found) > 1:
        raise ValueError(
            f"{path}: {name!r} fits more than one column: {listing([names[i] for i in found])}. "
            "Give each column its own name."
        )
    return found[0]


@dataclass(frozen=True)
class Header:
    row: int  # counted from 1
    names: list[str]
    matches: int  # how many of the wanted columns it names
    fits: bool  # whether the rows below have its shape
    below_text: bool  # whether anything is written above it

    @property
    def score(self) -> tuple[int, bool]:
        return self.matches, self.fits


def find_header(
    rows: Sequence[Sequence[str]], wanted: Sequence[str], header_row: int
) -> Header | None:
    """Pick the header among the first rows of a table, unless `header_row` is past 1.

    It is the row that names most of the wanted columns; failing that, the first one that is
    shaped like the rows below it. Titles and notes above a table are neither.
    """
    keys = set(map(folded, wanted))
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    best = None
    for i in range(len(rows)) if header_row == 1 else range(len(rows))[header_row - 1 : header_row]:
        if not filled[i]:
            continue
        matches = len(keys & {folded(cell) for cell in rows[i] if len(cell) < 1000})
        above = max(filled[:i], default=0)
        if header_row == 1 and filled[i] <= above and matches < 2:
            continue  # a row of data, even if one of its values is spelled like a column
        below = [len(rows[j]) for j in range(i + 1, len(rows)) if filled[j]]
        fits = (
            len(rows[i]) > 1
            and 2 * filled[i] > max(filled)
            and below.count(len(rows[i])) >= 0.9 * len(below)
            and (bool(below) or not above)
        )
        header = Header(i + 1, [cell.strip() for cell in rows[i]], matches, fits, above > 0)
        if best is None or header.score > best.score:
            best = header
    return best


def accept(header: Header | None, path: Path, header_row: int, notes: list[str]) -> Header:
    """Refuse a header that cannot be used, and tell the user of one that was searched for."""
    if header is None:
        if header_row > 1:
            raise ValueError(f"{path} has nothing in row {header_row}. Check --header-row.")
        raise ValueError(f"{path} is empty: it needs a header row that names the columns.")
    if len(header.names) > MAX_COLUMNS:
        raise ValueError(f"{path} has {len(header.names):,} columns; the limit is {MAX_COLUMNS:,}.")
    if any("\0" in name for name in header.names):
        raise ValueError(f"{path}: the header is not text. Check --encoding and --format.")
    if header_row == 1 and header.below_text:
        notes.append(
            f"{path}: took row {header.row} as the header and skipped the rows above it "
            "(--header-row picks another)."
        )
    return header
