"""Times as numbers that can be compared and subtracted: ticks of a clock.

Dates become nanoseconds since 1970, in UTC if they have a zone. Numbers stay as they are.
The oracle of a whole column is `[tick_of(value) for value in column]`.
"""

import math
import re
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa

from countwise.columns.frames import as_arrow, as_objects, is_text
from countwise.core.arrays import Array
from countwise.definitions.keys import is_missing
from countwise.definitions.windows import LIMIT, SECOND

Tick = int | float

_EXACT_IN_A_FLOAT = 2**53
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=timezone.utc)
_DATES = date, np.datetime64
_ISO = re.compile(
    r"(?=\d{4}-\d\d-|\d{8}T)(\d{4})-?(\d\d)-?(\d\d)"  # digits alone may be a number
    r"(?:[T ](\d\d)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d{1,9})\d*)?)?)?"
    r" ?(Z|UTC|([+-])([01]\d|2[0-3]):?([0-5]\d)?)?)?",
    re.ASCII | re.IGNORECASE,
)


class Clock(Enum):
    """The kinds of time. Two kinds cannot be put in one order."""

    LOCAL = "a date without a time zone"
    ZONED = "a date with a time zone"
    NUMBER = "a number"
    INTEGER = "an integer above 2**53"  # such as nanoseconds since 1970, which a float would round

    @property
    def dated(self) -> bool:
        return self is _LOCAL or self is _ZONED

    @property
    def dtype(self) -> type:
        return np.float64 if self is Clock.NUMBER else np.int64

    def shown(self, tick: Tick) -> str:
        if not self.dated:
            return str(int(tick) if tick % 1 == 0 else tick)
        text = str(np.datetime64(int(tick), "ns")).replace("T", " ").rstrip("0").rstrip(".")
        return f"{text} UTC" if self is Clock.ZONED else text


# An enum is slow to look into, and single rows feel it.
_LOCAL, _ZONED, _NUMBER = Clock.LOCAL, Clock.ZONED, Clock.NUMBER


def read_times(
    column: Any, name: str, clock: Clock | None = None, rows: Array | None = None
) -> tuple[Array, Clock]:
    """The ticks of a column, or of some `rows` of it, and their clock: the given one, if any."""
    array = _as_arrow(column)
    if array is not None and rows is not None:
        array = array.take(rows)
    if array is not None and (whole := _whole_column(array)) and clock in (None, whole[1]):
        return whole
    values = _objects(column)
    numbers = range(len(values)) if rows is None else rows.tolist()
    clock = clock or _clock_of([values[row] for row in numbers])
    return np.array([tick_of(values[row], name, clock, row) for row in numbers], clock.dtype), clock


def tick_of(value: Any, name: str, clock: Clock, row: int | None = None) -> Tick:
    """The tick of one value, which must be on this clock."""
    if type(value) is datetime and clock is (_LOCAL if value.tzinfo is None else _ZONED):
        tick: Tick = (value - (_EPOCH if clock is _LOCAL else _UTC_EPOCH)) // _MICROSECOND * 1000
        if -LIMIT < tick < LIMIT:
            return tick
    try:
        tick, found = _read(value)
        if found is clock:
            return tick
        if clock is Clock.INTEGER and found is Clock.NUMBER and tick % 1 == 0:
            return int(tick)
        raise ValueError(
            f"is {found.value}, and other times are each {clock.value}, so they cannot be put in "
            "order. Give all times the same way"
        )
    except ValueError as error:
        place = "" if row is None else f" in row {row}"
        shown = "" if is_missing(value) else f", {value!s:.60},"
        raise ValueError(f"The time {name!r}{place}{shown} {error}.") from None


def just_before(tick: Tick) -> Tick:
    return math.nextafter(tick, -math.inf) if isinstance(tick, float) else tick - 1


def just_after(tick: Tick) -> Tick:
    return -just_before(-tick)


def clock_of(value: Any) -> Clock:
    """The clock of one value. If it is no time, `tick_of` will say why."""
    return _clock_of([value])


def _clock_of(values: list[Any]) -> Clock:
    with suppress(ValueError, IndexError):
        first = _read(values[0])[1]
        large = not first.dated and any(_read(value)[1] is Clock.INTEGER for value in values)
        return Clock.INTEGER if large else first
    return Clock.LOCAL if not values or isinstance(values[0], str | date) else Clock.NUMBER


def _as_arrow(column: Any) -> pa.ChunkedArray | None:
    array = as_arrow(column)
    if array is None:
        stamps = isinstance(column, np.ndarray) and column.dtype.kind == "M"
        with suppress(pa.ArrowException, TypeError, UnicodeError):  # not all strings
            array = pa.chunked_array([pa.array(column, None if stamps else pa.string())])
    elif pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    return array


def _objects(column: Any) -> list[Any]:
    array = as_arrow(column)
    if array is None:
        return list(as_objects(column))
    if pa.types.is_timestamp(array.type) and array.type.tz is None:
        return list(array.to_numpy())  # Python's own dates have no nanoseconds
    return array.to_pylist()


def _whole_column(array: pa.ChunkedArray) -> tuple[Array, Clock] | None:
    """The fast path, for a column with nothing wrong in it."""
    kind = array.type
    if array.null_count or not len(array):
        return None
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        ticks, clock = array.to_numpy(), Clock.NUMBER
    else:
        stamps = _stamps(array)
        if stamps is None:
            return None
        ticks = stamps.cast(pa.int64()).to_numpy()
        clock = Clock.ZONED if stamps.type.tz else Clock.LOCAL
    largest = max(-ticks.min().item(), ticks.max().item())
    if pa.types.is_integer(kind) and largest > _EXACT_IN_A_FLOAT:
        clock = Clock.INTEGER
    return (np.array(ticks, clock.dtype), clock) if largest < LIMIT else None


def _stamps(array: pa.ChunkedArray) -> pa.ChunkedArray | None:
    zones: list[str | None] = []
    if is_text(array.type):
        zones = [None, "UTC"]
    elif pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        zones = [getattr(array.type, "tz", None)]
    for zone in zones:
        with suppress(pa.ArrowInvalid):
            array[:1].cast(pa.timestamp("ns", zone))  # failing on a whole column is slow
            return array.cast(pa.timestamp("ns", zone))
    return None


def _read(value: Any) -> tuple[Tick, Clock]:
    """A value's tick and clock. The text of an error goes on from "The time ..."."""
    if type(value) in (int, float) and -_EXACT_IN_A_FLOAT <= value <= _EXACT_IN_A_FLOAT:
        return float(value), _NUMBER
    textual = isinstance(value, str)
    if not value.strip() if textual else is_missing(value):
        raise ValueError("is missing. Drop the rows without a time, or fill it in")
    if textual or isinstance(value, _DATES):
        tick, zoned = _read_text(value.strip()) if textual else _read_date(value)
        if not -LIMIT < tick < LIMIT:
            raise ValueError("is not between the years 1824 and 2115")
        return tick, _ZONED if zoned else _LOCAL
    number = isinstance(value, int | float | np.integer | np.floating | Decimal)
    if not number or isinstance(value, bool | np.timedelta64):
        raise ValueError("is neither a date nor a number")
    if not abs(value if isinstance(value, int) else float(value)) < LIMIT:
        raise ValueError("is not a finite number below 2**62")
    if isinstance(value, int | np.integer | Decimal) and abs(int(value)) > _EXACT_IN_A_FLOAT:
        return int(value), Clock.INTEGER
    return float(value), Clock.NUMBER


def _read_date(value: date | np.datetime64) -> tuple[int, bool]:
    if isinstance(value, np.datetime64):
        seconds = value.astype("M8[s]")
        rest = (value - seconds).astype("m8[ns]")
        return int(seconds.astype(np.int64)) * SECOND + int(rest.astype(np.int64)), False
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    zoned = value.tzinfo is not None
    since = datetime.__sub__(value, _UTC_EPOCH if zoned else _EPOCH)  # pandas' own is slow
    return since // _MICROSECOND * 1000 + getattr(value, "nanosecond", 0), zoned


def _read_text(text: str) -> tuple[int, bool]:
    if match := _ISO.fullmatch(text):
        *fields, fraction, zone, sign, hours, minutes = match.groups("0")
        with suppress(ValueError):  # such as 30 February
            tick, _ = _read_date(datetime(*map(int, fields)))  # type: ignore[arg-type]
            east = (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
            return tick + int(fraction.ljust(9, "0")) - east * SECOND, zone != "0"
    raise ValueError(
        "is text but no ISO date such as 2024-03-01T10:00:00. Parse it first, as with "
        "pd.to_datetime or pd.to_numeric"
    )
