"""What makes two category values the same: their key.

A key is the value's text in UTF-8, spelled one way whatever type carried it, so that a table
counted from integers still works when the column comes back as floats or from a CSV file.
Saved tables depend on these spellings: changing one needs a new model-file version.
"""

import re
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from countwise.columns.frames import is_missing
from countwise.kernels.strings import from_utf8, to_utf8

# UTF-8 never uses these two bytes, so no value can be mistaken for them.
MISSING = b"\xff"
SEPARATOR = b"\xfe"  # between the values of a cross

# Texts that are other spellings of a whole number or a boolean. Python and Arrow both read these.
RESPELLINGS = [
    (r"(-?[1-9][0-9]*)\.0+", r"\1"),
    (r"-0|-?0\.0+", "0"),
    (r"True|TRUE", "true"),
    (r"False|FALSE", "false"),
]
RESPELLED = "|".join(f"(?:{pattern})" for pattern, _ in RESPELLINGS)
_is_respelled = re.compile(RESPELLED).fullmatch


def key_of(value: Any) -> bytes:
    """The key of one value. Whole columns take a faster road to the same keys.

    >>> key_of(7), key_of(7.0), key_of("7.0"), key_of("007")
    (b'7', b'7', b'7', b'007')
    """
    if isinstance(value, str):
        return to_utf8(_respell(value) if _is_respelled(value) else value)
    if type(value) is float and value % 1 > 0:  # a short cut for columns of measurements
        return repr(value).encode()
    return MISSING if is_missing(value) else to_utf8(_text_of(value))


def value_of(key: bytes) -> str | None:
    """The text that a key stands for, or None for the missing key."""
    return None if key == MISSING else from_utf8(key)


def _respell(text: str) -> str:
    for pattern, spelling in RESPELLINGS:
        if match := re.fullmatch(pattern, text):
            return match.expand(spelling)
    return text


def _text_of(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, np.datetime64 | np.timedelta64):  # the second counts as an integer
        return _text_of(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating):
        # Through str(), a float32 0.1 is the 0.1 that it was typed as.
        return str(int(value)) if float(value).is_integer() else repr(float(str(value)))
    if isinstance(value, Decimal):
        digits = format(value, "f")
        return _respell(digits.rstrip("0").rstrip(".") if "." in digits else digits)
    if isinstance(value, bytes):
        return _respell(value.decode("utf-8", "surrogateescape"))
    if isinstance(value, datetime):
        return _moment_text(value)
    if isinstance(value, timedelta):
        return str(timedelta(value.days, value.seconds, value.microseconds))  # pandas' has its own
    if isinstance(value, date | time | UUID):
        return str(value)
    if isinstance(value, complex | np.complexfloating):
        raise ValueError("Complex data not supported: a category is text, a real number or a date.")
    raise TypeError(
        f"A category must be a string, a number, a boolean or a date; got the "
        f"{type(value).__name__} {value!r:.60}. Convert the column to strings."
    )


def _moment_text(moment: datetime) -> str:
    """ISO format to the microsecond; in UTC if there is a zone, and a bare date at midnight."""
    if moment.tzinfo is not None:
        moment = moment.astimezone(timezone.utc)
    return datetime.isoformat(moment, " ").removesuffix(" 00:00:00")
