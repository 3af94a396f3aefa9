"""Numbers from the values of a raw table: amounts, dates, times of day and durations.

Text is read from its key, so a value gives the same features whatever type carried it.
"""

import math
import re
from collections.abc import Mapping
from datetime import datetime, timezone
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.definitions.dates import moment_of
from countwise.definitions.numbers import NO_NUMBER
from countwise.definitions.term_scores import text_of

DAY = 86_400

_LONGEST_DATE = 64  # characters
_MOST_STRAY_WORDS = 5  # different ones
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_AMOUNT = re.compile(r"([-+]?)([$€£¥]?)\s?(-?[\d.,]+)\s?([%$€£¥]?)")
_WITH_POINT = re.compile(r"-?([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?")
_WITH_COMMA = re.compile(r"-?([1-9]\d{0,2}(\.\d{3})+|\d+),\d\d?")
_EITHER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_DURATION = re.compile(r"(?:(-?\d+) days?,? )?\+?(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_TRUTHS = {"false": "0", "true": "1"}
_CYCLES = {"Month": range(1, 13), "Weekday": range(1, 8), "Hour": range(24)}


class Reading(NamedTuple):
    """How one column is read, and which features it gives."""

    kind: str  # "number", "amount" (as in $1,200 or 13%), "duration" or "date"
    parts: tuple[str, ...] = ()  # of a date: the keys of `calendar_parts` that it gives
    order: str = ""  # of a date's day and month: one of `dates.ORDERS`
    is_strict: bool = True  # see `check_layout`
    is_one_hot: bool = False  # whether the month, weekday and hour get a column for each value
    knots: tuple[float, ...] = ()  # of a linear spline, which gives a column for each

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "amount")

    def number_of(self, text: str) -> float:
        """An amount, or the seconds of a duration or since 1970. NaN if it is none.

        >>> Reading("amount").number_of("$1,200.50"), Reading("duration").number_of("1 day, 0:01")
        (1200.5, 86460.0)
        """
        if self.kind == "date":
            return _seconds_since_1970(text, self.order)
        return _amount(text) if self.is_numeric else _seconds_of_duration(text)

    def of_value(self, name: str, value: Any) -> float:
        """`number_of` one value, of any type, in the column `name`."""
        if self.is_numeric and is_number(value):
            return float(value) if math.isfinite(value) else math.nan
        if math.isnan(number := self.number_of(text := text_of(value))):
            self.check_layout(name, {text: 1}, 0)
        return number

    def check_layout(self, name: str, unread: Mapping[str, int], n_read: int) -> None:
        """Refuse a column whose layout has changed. `unread` has the rows of each unreadable text.

        A stray value is missing. But a third of the rows are no strays, if their values have digits
        or are many different words. A column that had such values when it was fitted is not strict.
        """
        strays = [text for text in unread if not NO_NUMBER.fullmatch(text)]
        if len(strays) <= _MOST_STRAY_WORDS:
            strays = list(filter(has_digit, strays))
        if self.is_strict and 2 * sum(unread[text] for text in strays) > n_read:
            raise ValueError(
                f"The column {name!r} holds {strays[0]!r:.60}, which is no {self.kind} like those "
                "that it was fitted on. Write its values as they were then."
            )

    def names(self, column: str) -> list[str]:
        if self.kind != "date":
            stem = column if self.is_numeric else f"{column}_Hours"
            spline = [f"{stem}_Spline{i}" for i in range(len(self.knots))]
            return [stem, *spline]
        endings = (
            [part] if cycle is None else [f"{part}{n:02}" for n in cycle]
            for part, cycle in self._cycles()
        )
        return [f"{column}_{ending}" for some in endings for ending in some]

    def features(self, numbers: Array) -> Array:
        """A row for each of `names`, from the results of `number_of`."""
        if self.kind != "date":
            own = (numbers if self.is_numeric else numbers / 3600)[None]
            return np.vstack([own, *self._spline(numbers)]) if self.knots else own
        parts = calendar_parts(numbers)
        return np.vstack(
            [
                parts[part] if cycle is None else np.equal.outer(cycle, np.floor(parts[part]))
                for part, cycle in self._cycles()
            ],
            dtype=np.float64,
        )

    def _spline(self, numbers: Array) -> list[Array]:
        """Each feature is 1 at its knot and falls to 0 at the next. All are 0 for a missing number.

        >>> np.array(Reading("number", knots=(0, 4, 10))._spline(np.array([1.0, 99]))).T.tolist()
        [[0.75, 0.25, 0.0], [0.0, 0.0, 1.0]]
        """
        peaks = np.eye(len(self.knots))
        return [np.nan_to_num(np.interp(numbers, self.knots, peak)) for peak in peaks]

    def _cycles(self) -> list[tuple[str, range | None]]:
        return [(part, _CYCLES.get(part) if self.is_one_hot else None) for part in self.parts]


def calendar_parts(seconds: Array) -> dict[str, Array]:
    """The position in time, as days since 1970, and the calendar parts. Monday is weekday 1.

    >>> parts = calendar_parts(np.array([31 * DAY + 5400.0]))
    >>> {name: part.item() for name, part in parts.items()}
    {'Time': 31.0625, 'Month': 2.0, 'Day': 1.0, 'DayOfYear': 32.0, 'Weekday': 7.0, 'Hour': 1.5}
    """
    days = np.floor(seconds / DAY)  # NaN stays NaN through all that follows
    dates = np.nan_to_num(days).astype(np.int64).view("M8[D]")
    months, years = dates.astype("M8[M]"), dates.astype("M8[Y]")
    return {
        "Time": seconds / DAY,
        "Month": (months - years).astype(np.int64) + 1 + 0 * days,
        "Day": days - months.astype("M8[D]").astype(np.int64) + 1,
        "DayOfYear": days - years.astype("M8[D]").astype(np.int64) + 1,
        "Weekday": (days + 3) % 7 + 1,
        "Hour": (seconds - days * DAY) / 3600,
    }


class Readings(dict[str, Reading]):
    """The readings of several columns. Each date also gives the days since the date before it."""

    @classmethod
    def decode(cls, stored: Any) -> "Readings":
        return cls(
            (name, Reading(kind, tuple(parts), order, is_strict, is_one_hot, tuple(knots)))
            for name, kind, parts, order, is_strict, is_one_hot, knots in stored
        )

    def encode(self) -> list[list[Any]]:
        return [
            [name, kind, list(parts), *rest, list(knots)]
            for name, (kind, parts, *rest, knots) in self.items()
        ]

    def names(self) -> list[str]:
        own = [name for column, reading in self.items() for name in reading.names(column)]
        return own + [f"{later}_DaysAfter_{earlier}" for earlier, later in self._pairs()]

    def features(self, numbers: dict[str, Array]) -> Array:
        """The matrix of features, from each column's results of `Reading.number_of`."""
        own = [reading.features(numbers[name]) for name, reading in self.items()]
        gaps = [(numbers[later] - numbers[earlier]) / DAY for earlier, later in self._pairs()]
        return np.concatenate([*own, *(gap[None] for gap in gaps)]).T

    def of_row(self, row: Any) -> Array:
        numbers = np.array([[reading.of_value(name, row[name])] for name, reading in self.items()])
        return self.features(dict(zip(self, numbers, strict=True)))[0]

    def _pairs(self) -> list[tuple[str, str]]:
        return list(pairwise(name for name, reading in self.items() if reading.kind == "date"))


def is_number(value: Any) -> bool:
    return isinstance(value, float | np.floating) or (
        type(value) is int and value.bit_length() < 1000
    )


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _amount(text: str) -> float:
    """
    >>> [_amount(text) for text in ("$2,874", "1.029,27 €", "2.874", "2.874 €")]
    [2874.0, 1029.27, 2.874, nan]
    """
    if match := _AMOUNT.fullmatch(text):
        sign, before, digits, after = match.groups()
        if "€" in (before, after) and _EITHER.fullmatch(digits):  # euros are written both ways
            return math.nan
        if _WITH_COMMA.fullmatch(digits):
            text = sign + digits.replace(".", "").replace(",", ".")
        elif _WITH_POINT.fullmatch(digits):
            text = sign + digits.replace(",", "")
    try:
        number = float(_TRUTHS.get(text, text).replace("_", "?").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _seconds_of_duration(text: str) -> float:
    """A time of day is the duration since midnight."""
    if not (match := _DURATION.fullmatch(text)):
        return math.nan
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return days * DAY + hours * 3600 + minutes * 60 + seconds


@lru_cache(maxsize=2**15)  # a fit reads each date several times
def _seconds_since_1970(text: str, order: str) -> float:
    """A date with a time zone is taken in UTC, and any other as it is written."""
    if len(text) > _LONGEST_DATE or (moment := moment_of(text, order)) is None:
        return math.nan
    return (moment.replace(tzinfo=moment.tzinfo or timezone.utc) - _EPOCH).total_seconds()
