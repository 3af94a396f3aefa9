"""The syntax of delimited records: one separator, and one way of quoting."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from countwise.io.read.header import MAX_CELLS

_ESCAPED = re.compile(r'\\(["\\])')


class QuoteError(Exception):
    """A quoted cell goes on after its closing quote."""


class _QuotedEmpty(str):
    """The cell `""`, which only a verbatim reading tells from an empty one."""

    __slots__ = ()


QUOTED_EMPTY = _QuotedEmpty()


class Dialect:
    """`quote` is one of `options.QUOTES`: how a quote is written inside a quoted cell."""

    def __init__(self, delimiter: str, quote: str) -> None:
        self.delimiter, self.quote = delimiter, quote
        ends = f"\\x{ord(delimiter):02x}\\r\\n"
        pad = "" if delimiter == " " else " *"
        inside = r'[^"\\]*(?:\\[\s\S][^"\\]*)*' if quote == "backslash" else '[^"]*(?:""[^"]*)*'
        quotation = f'{pad}"[^"{ends}]*(?:""[^"{ends}]*)*(?<!\\\\)"(?!")'  # as in: "Jaws" was fine
        plain = f'(?:{quotation}|(?!{pad}"))[^{ends}]*'
        quoted = f'{pad}"(?=({inside}))\\1'  # a lookahead is never backtracked into
        self._cell = re.compile(f'(?:{quoted}"{pad}|({plain}))(\\r\\n|[{ends}])')
        self._unclosed = re.compile(f"{quoted}\\Z")
        unquoted = f'{pad}(?:[^ "{ends}][^{ends}]*)?'
        self._unbroken = f'^(?:(?:"(?:[^"{ends}]|"")*"|{unquoted})[{ends}])*$'

    def records(self, text: str) -> Iterator[tuple[list[str], int]]:
        """Yield the cells and the end of each record, up to one that the text leaves open.

        A record is split into `MAX_CELLS` + 1 cells at most, which no table accepts.
        """
        at, newlines = 0, text.replace("\r", "\n")
        while at < len(text):
            end = newlines.index("\n", at)
            if self.quote == "none" or text.find('"', at, end) < 0:
                line, at = text[at:end], end + 1 + text.startswith("\r\n", end)
                yield line.split(self.delimiter, MAX_CELLS), at
                continue
            cells, mark = [], self.delimiter
            while mark == self.delimiter:
                match = self._cell.match(text, at)
                if match is None:
                    if self._unclosed.match(text, at):
                        return
                    raise QuoteError
                quoted, plain, mark = match.groups()
                cells.append(plain if quoted is None else self._unescaped(quoted) or QUOTED_EMPTY)
                at = match.end()
                if len(cells) > MAX_CELLS:
                    yield cells, len(text)
                    return
            yield cells, at

    def first_records(self, text: str, count: int) -> list[list[str]]:
        rows = []
        with suppress(QuoteError):  # reported, with its row, once the file is read
            for cells, _ in islice(self.records(text), count):
                rows.append(cells)
        return rows

    def splits_plainly(self, text: str) -> bool:
        """Whether each quoted cell closes before the next separator or line end."""
        return bool(pc.match_substring_regex(pa.scalar(text.encode()), self._unbroken).as_py())

    def _unescaped(self, cell: str) -> str:
        return _ESCAPED.sub(r"\1", cell) if self.quote == "backslash" else cell.replace('""', '"')
