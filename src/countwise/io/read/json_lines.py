"""JSON Lines, or one array of objects.

Numbers keep their spelling, so a field may be a number here and a string there.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from types import NoneType
from typing import IO, Any

import numpy as np
import pyarrow as pa

from countwise.io.options import ReadOptions
from countwise.io.read import lines
from countwise.io.read.header import MAX_COLUMNS, folded
from countwise.io.read.source import Piece, Source
from countwise.io.read.stored_file import StoredFile

_SAMPLE_RECORDS = 1000
_RUN_SIZE = 1 << 18  # characters, whose objects stay in the cache
_BLANK = object()

_MARK = re.compile(r"[^ \t\n\ufeff]")


class JsonLines(Source):
    def __init__(self, file: StoredFile, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(file, options, wanted)
        self._decoder = json.JSONDecoder(
            parse_int=str,
            parse_float=(lambda text: text.replace(".", ",")) if options.decimal == "," else str,
            parse_constant=lambda text: None if text == "NaN" else text,
        )
        with lines.opened(file, options.encoding) as stream:
            self._is_array = stream.read(4096).lstrip("\ufeff \t\n").startswith("[")
        self.unit = "object" if self._is_array else "line"
        # Records may leave a field out, so the search goes on until every wanted one had a value.
        needed = set(map(folded, wanted))
        seen: set[str] = set()
        self._spellings: dict[str, None] = {}
        self._is_list: dict[str, bool] = {}  # by the first value of each field
        for number, record, _ in self._records():
            for key in record.keys() - self._is_list.keys():
                if record[key] is not None:
                    self._is_list[key] = isinstance(record[key], list)
                    needed.discard(folded(key))
            if not record.keys() <= self._spellings.keys():
                # "City" and "city" are one column, unless a record has both.
                counts = Counter(map(folded, record))
                new = (key for key in record if folded(key) not in seen or counts[folded(key)] > 1)
                self._spellings.update(dict.fromkeys(new))
                seen.update(counts)
            if len(self._spellings) > MAX_COLUMNS:
                raise ValueError(f"{self.path} has more fields than the limit of {MAX_COLUMNS:,}.")
            if number >= _SAMPLE_RECORDS and not needed:
                break
        self.names = list(self._spellings)
        if not self.names:
            raise ValueError(f"{self.path} is empty: it has no JSON object with a field.")

    def expect(self, fields: Iterable[str]) -> None:
        """Take these as columns, even if no object of this file has them."""
        own = set(map(folded, self.names))
        self._spellings.update(dict.fromkeys(name for name in fields if folded(name) not in own))
        self.names = list(self._spellings)

    def type(self, position: int) -> pa.DataType:
        return pa.list_(pa.string()) if self._is_list.get(self.names[position]) else pa.string()

    def first_row(self) -> Sequence[object]:
        _, record, _ = next(self._records())
        return list(map(record.get, self.names))

    def rows_hint(self) -> int | None:
        if self._is_array:
            return None
        n_lines = lines.sample(self.file, self.options.encoding).count("\n")
        return lines.scaled_to_file(n_lines, self.file)

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        numbers, records, size = [], [], 0
        for number, record, length in self._records():
            numbers.append(number)
            records.append(record)
            if (size := size + length) >= _RUN_SIZE:
                yield self._piece(positions, records, numbers)
                numbers, records, size = [], [], 0
        yield self._piece(positions, records, numbers)

    def _piece(self, positions: Sequence[int], records: list[Any], numbers: list[int]) -> Piece:
        """An empty text or list is null."""
        columns = []
        for at in positions:
            name, kind = self.names[at], self.type(at)
            values = [r[name] if name in r else self._respelled(r, name) for r in records]
            if self._is_list.get(name) or not _are_plain_texts(values):
                read = self._cells if self._is_list.get(name) else self._cell
                pairs = zip(values, numbers, strict=True)
                values = [None if v is None else read(v, name, number) for v, number in pairs]
            columns.append(pa.array([value or None for value in values], kind))
        return Piece(columns, np.array(numbers, np.int64))

    def _respelled(self, record: dict[str, Any], name: str) -> Any:
        """The field under a spelling that is not a column of its own."""
        if record.keys() <= self._spellings.keys():
            return None
        others = (key for key in record if key not in self._spellings)
        return next((record[key] for key in others if folded(key) == folded(name)), None)

    def _cells(self, values: Any, name: str, number: int) -> list[str]:
        if not isinstance(values, list):
            raise self._error(number, f"{name!r} holds a list in earlier objects, and none here.")
        return [self._cell(value, name, number) for value in values if value is not None]

    def _cell(self, value: Any, name: str, number: int) -> str:
        if isinstance(value, bool):
            return "true" if value else "false"
        if not isinstance(value, str):
            raise self._error(number, f"{name!r} holds a list or an object, not a single value.")
        try:
            value.encode()
        except UnicodeEncodeError:
            raise self._error(number, f"{name!r} holds half of a \\u surrogate pair.") from None
        return value

    def _records(self) -> Iterator[tuple[int, dict[str, Any], int]]:
        """Each object, between its number and its length as text."""
        number = 0
        try:
            for number, (record, length) in enumerate(self._values(), 1):
                if isinstance(record, dict):
                    yield number, record, length
                elif record is not _BLANK:
                    raise self._not_a_record(number, "this is not a JSON object")
        except json.JSONDecodeError as error:
            place = "" if self._is_array else f", character {error.colno}"
            raise self._not_a_record(number + 1, f"this is not JSON ({error.msg}{place})") from None
        except RecursionError:
            raise self._error(number + 1, "the JSON is nested too deeply.") from None

    def _values(self) -> Iterator[tuple[object, int]]:
        if self._is_array:
            with lines.opened(self.file, self.options.encoding) as stream:
                yield from JsonArray(stream, self._decoder)
            return
        for block in lines.blocks(self.file, self.options.encoding, lines.SAMPLE_BYTES):
            for line in block[:-1].split("\n"):
                yield self._decoder.decode(line) if line.strip() else _BLANK, len(line)

    def _not_a_record(self, number: int, problem: str) -> ValueError:
        return self._error(
            number,
            f"{problem}. The file must have one whole object on each line, or be one array of "
            "objects. For another kind of file, pass --format or --encoding.",
        )

    def _error(self, number: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, {self.unit} {number}: {problem}")


def _are_plain_texts(values: list[Any]) -> bool:
    return {*map(type, values)} <= {str, NoneType} and "".join(filter(None, values)).isascii()


class JsonArray:
    """The items of one array, decoded one at a time, each with its length as text."""

    def __init__(self, stream: IO[str], decoder: json.JSONDecoder) -> None:
        self._stream, self._decoder = stream, decoder
        self._text, self._at = "", 0

    def __iter__(self) -> Iterator[Any]:
        self._take("[")
        if self._peek() == "]":
            self._take("]")
        else:
            yield self._item()
            while self._take(",]") == ",":
                yield self._item()
        if self._peek():
            raise self._error("there is more after the array")

    def _item(self) -> tuple[Any, int]:
        self._peek()
        while True:
            try:
                start = self._at
                item, self._at = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:  # perhaps only because the rest is not read yet
                if len(self._text) - self._at > lines.MAX_ROW_BYTES:
                    limit = f"the limit of {lines.MAX_ROW_BYTES >> 20} MB"
                    raise self._error(f"{error.msg}, or the object is over {limit}") from None
                if not self._read_on():
                    raise
            else:
                return item, self._at - start

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while not (mark := _MARK.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_on():
                return ""
        self._at = mark.start()
        return mark[0]

    def _take(self, marks: str) -> str:
        mark = self._peek()
        if not mark or mark not in marks:
            raise self._error(f"Expecting {' or '.join(map(repr, marks))}")
        self._at += 1
        return mark

    def _read_on(self) -> bool:
        more = self._stream.read(lines.BLOCK_BYTES)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _error(self, problem: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(problem, self._text, self._at)
