"""A column of the sample as its distinct values, and the numbers or dates that they may be.

Only the values matter, and not the type that carried them or the order of the rows. So a frame, a
CSV file and Spark give the same answers.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.categorical.residuals import Codes
from countwise.columns.bins import as_numbers
from countwise.columns.codes import encode
from countwise.columns.frames import as_arrow
from countwise.core.arrays import Array
from countwise.definitions.dates import ORDERS, SHORT_ORDERS
from countwise.definitions.numbers import NO_NUMBER
from countwise.definitions.readings import Reading, calendar_parts, has_digit
from countwise.kernels.hashing import hashes_of
from countwise.kernels.strings import Spans
from countwise.table.readings import PLAIN_NUMBER, numbers_of_texts, typed_numbers, typed_seconds
from countwise.term_scores.documents import trimmed_texts

_EXAMPLES, _PROBE = 200, 16  # distinct values: to judge their shape, and to try a reading on
_PLAIN_OR_WORD = rf"{PLAIN_NUMBER}|^\D*$"
_LONG = 2**53
_PADDED_OR_LONG = r"^\+?(0\d+|\d{16,})$"


class Distinct(NamedTuple):
    """Row i has the value `values[codes[i]]`, or a missing one if its code is `len(values)`."""

    codes: Array
    values: Any
    sizes: Array  # the rows of each value

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Distinct":
        """The values ascend."""
        values, codes, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        size = len(values) - int(np.isnan(values[-1:]).sum())
        return cls(codes.astype(np.int32), values[:size], sizes[:size])

    @classmethod
    def of_texts(cls, column: Any) -> "Distinct":
        """The values are trimmed text in Arrow, in the order of their hashes."""
        codes, keys = encode(column)
        texts = trimmed_texts(keys)
        if isinstance(texts, list):
            texts = pa.array([text.encode(errors="replace") for text in texts], pa.large_string())
        keys = Spans.from_arrow(texts)
        hashes, rows = hashes_of(keys, 0), np.bincount(codes, minlength=keys.size)
        used = np.flatnonzero((rows > 0) & (keys.ends > keys.starts))
        _, first, ranks = np.unique(hashes[used], return_index=True, return_inverse=True)
        places = np.full(keys.size, len(first), np.int32)
        places[used] = ranks
        sizes = np.bincount(ranks, rows[used]).astype(np.int64)
        return cls(places.take(codes), texts.take(used[first]), sizes)

    @property
    def exact(self) -> Codes:
        return Codes(self.codes, len(self.sizes) + 1)

    @property
    def missing(self) -> float:
        return float(1 - self.sizes.sum() / len(self.codes))

    @property
    def unseen(self) -> float:
        """The share of new rows that will have a new value, by the Good-Turing estimate."""
        return float((self.sizes == 1).sum() / self.sizes.sum())

    def binned(self, n_bins: int) -> Codes:
        """Quantile bins of numbers, unless they have no more values than that."""
        if len(self.sizes) <= n_bins:
            return self.exact
        middles = np.cumsum(self.sizes) - self.sizes / 2
        bins = np.append(middles * n_bins // self.sizes.sum(), n_bins).astype(np.int32)
        return Codes(bins.take(self.codes), n_bins + 1)


class Parsed(NamedTuple):
    """A column as numbers."""

    numbers: Array
    reading: Reading
    unreadable: str | None = None  # an example of the values that count as missing

    @property
    def note(self) -> str:
        others = f"; other values, such as {self.unreadable!r:.30}, count as missing"
        return "" if self.unreadable is None else others


class Profile:
    def __init__(self, values: Any) -> None:
        array = as_arrow(values)
        self.values = values if array is None else array

    @cached_property
    def distinct(self) -> Distinct:
        """It raises an error for values that cannot be keys, such as dicts."""
        typed = self._seconds if self._numbers is None else self._numbers
        return self.texts if typed is None else Distinct.of_numbers(typed)

    @cached_property
    def texts(self) -> Distinct:
        return Distinct.of_texts(self.values)

    @cached_property
    def examples(self) -> list[str]:
        texts = self.texts.values[:_EXAMPLES].to_pylist()
        return [text for text in texts if not NO_NUMBER.fullmatch(text)]

    def ranked(self, parsed: Parsed) -> Distinct:
        is_typed = parsed.numbers is self._numbers
        return self.distinct if is_typed else Distinct.of_numbers(parsed.numbers)

    @property
    def has_digit_codes(self) -> bool:
        """Whether it has a value such as 007, or one with more digits than a float holds."""
        if self._numbers is not None or self._seconds is not None:
            return False
        return bool(pc.match_substring_regex(self.texts.values, _PADDED_OR_LONG).true_count)

    def as_numbers(self, tolerance: float) -> Parsed | None:
        """Plain numbers, amounts with a unit, times of day or durations."""
        if (numbers := self._numbers) is not None:
            infinite = numbers[np.isinf(numbers)]
            if not len(infinite):
                return Parsed(numbers, Reading("number"))
            finite = np.where(np.isinf(numbers), np.nan, numbers)
            return Parsed(finite, Reading("number"), str(infinite.min()))
        if self._seconds is not None or not self._has_digits:
            return None
        if (amounts := self._parsed(Reading("amount"), tolerance)) is None:
            return self._parsed(Reading("duration"), tolerance)
        is_plain = pc.all(pc.match_substring_regex(self.texts.values, _PLAIN_OR_WORD)).as_py()
        return amounts._replace(reading=Reading("number")) if is_plain else amounts

    def as_plain_numbers(self) -> Parsed | None:
        """None unless all values are numbers as programs write them, and none is a code."""
        if self._numbers is not None:
            return Parsed(self._numbers, Reading("number"))
        with suppress(ValueError):
            return (
                None if self.has_digit_codes else Parsed(as_numbers(self.values), Reading("number"))
            )
        return None

    def as_dates(self, tolerance: float) -> list[Parsed]:
        """The best readings as dates. There are two if the day and the month could be swapped."""
        if self._seconds is not None:
            return [_with_parts(Parsed(self._seconds, Reading("date", order=ORDERS[0])))]
        if self._numbers is not None or not self._has_digits:
            return []
        probes: dict[bytes, tuple[Reading, int]] = {}  # orders that read alike are tried once
        for reading in (Reading("date", order=order) for order in (*ORDERS, *SHORT_ORDERS)):
            seconds = self._probe(reading)
            probes.setdefault(seconds.tobytes(), (reading, int(np.isfinite(seconds).sum())))
        most = max(n_read for _, n_read in probes.values())
        tried = (self._parsed(reading, tolerance) for reading, n in probes.values() if n == most)
        found = list(filter(None, tried))
        return [_with_parts(one) for one in found if _n_known(one) == max(map(_n_known, found))]

    @cached_property
    def _has_digits(self) -> bool:
        first = self.examples[:_PROBE]
        return 4 * sum(has_digit(text[:24]) for text in first) >= len(first)

    def _probe(self, reading: Reading) -> Array:
        """The numbers of a few values, which clear most columns quickly."""
        return np.array([reading.number_of(text) for text in self.examples[:_PROBE]])

    def _parsed(self, reading: Reading, tolerance: float) -> Parsed | None:
        """None if more than this share of the rows, and of the distinct values, is unreadable."""
        if np.isnan(probe := self._probe(reading)).sum() > 0.75 * len(probe):
            return None
        codes, texts, sizes = self.texts
        numbers = numbers_of_texts(reading, texts)
        unread = np.flatnonzero(np.isnan(numbers))
        strays = {
            text: size
            for text, size in zip(texts.take(unread).to_pylist(), sizes[unread], strict=True)
            if not NO_NUMBER.fullmatch(text)
        }
        if len(unread) == len(texts):
            return None
        if min(sum(strays.values()) / sizes.sum(), len(strays) / len(texts)) > tolerance:
            return None
        reading = reading._replace(is_strict=not any(map(has_digit, strays)))
        return Parsed(np.append(numbers, np.nan).take(codes), reading, min(strays, default=None))

    @cached_property
    def _numbers(self) -> Array | None:
        """None also for long integers that repeat: those are ids, and floats would merge them."""
        numbers = typed_numbers(self.values)
        if numbers is not None and np.abs(numbers[np.isfinite(numbers)]).max(initial=0) >= _LONG:
            with suppress(ValueError):  # they are floats already
                return None if self.texts.unseen <= 0.5 else numbers
        return numbers

    @cached_property
    def _seconds(self) -> Array | None:
        return typed_seconds(self.values)


def _n_known(found: Parsed) -> int:
    return int(np.isfinite(found.numbers).sum())


def _with_parts(dates: Parsed) -> Parsed:
    """Dates without a time of day get no hour."""
    parts = calendar_parts(dates.numbers)
    names = tuple(name for name in parts if name != "Hour" or (parts[name] > 0).any())
    return dates._replace(reading=dates.reading._replace(parts=names))
