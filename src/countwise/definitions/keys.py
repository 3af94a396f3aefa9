"""What makes two category values the same: their key.

A key is the value's text in UTF-8, spelled one way whatever type carried it, so that a table
counted from integers still works when the column comes back as floats or from a CSV file.
Saved tables depend on these spellings: changing one needs a new model-file version.
"""

import re
import sys
import unicodedata
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any, Final, Literal
from uuid import UUID

import numpy as np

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

# How a table cleans text. True trims it, which is all that models of format versions 1 and 2 do.
# NORMALIZE, which `strip=True` gives a new model, also applies `normalized`.
Strip = bool | Literal["normalize"]
NORMALIZE: Final = "normalize"
OTHER_SPACES = "\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"  # Unicode's, as a character class

_replace_other_spaces = re.compile(f"[{OTHER_SPACES}]").sub
_is_respelled = re.compile(RESPELLED).fullmatch
_MAY_BE_NAN = float, np.floating, np.datetime64, np.timedelta64


class CategoryError(ValueError, TypeError):
    """A cell that cannot be a key. It is bad data, and scikit-learn expects a TypeError for it."""


def key_of(value: Any) -> bytes:
    """The key of one value. `columns/codes.py` gives the same keys for whole columns, faster.

    >>> key_of(7), key_of(7.0), key_of("7.0"), key_of("007")
    (b'7', b'7', b'7', b'007')
    """
    if isinstance(value, str):
        return to_utf8(_respell(value) if _is_respelled(value) else value)
    if type(value) is int:
        return b"%d" % value
    if type(value) is float and value % 1 > 0:  # a short cut for columns of measurements
        return repr(value).encode()
    return MISSING if is_missing(value) else to_utf8(_text_of(value))


def value_of(key: bytes) -> str | None:
    """The text that a key stands for, or None for the missing key."""
    return None if key == MISSING else from_utf8(key)


def stripped_key(key: bytes, strip: Strip = True) -> bytes:
    """A key as the parameter `strip` cleans it. Text that is only spaces becomes missing.

    >>> stripped_key(" a\\N{NO-BREAK SPACE}b ".encode(), NORMALIZE), stripped_key(b" ") == MISSING
    (b'a b', True)
    """
    if key == MISSING:
        return key
    text = from_utf8(key).strip()
    return key_of((normalized(text) if strip == NORMALIZE and not text.isascii() else text) or None)


def normalized(text: str) -> str:
    """Unicode NFC, with a plain space in the place of each other kind of space."""
    return unicodedata.normalize("NFC", _replace_other_spaces(" ", text))


def new_strip(parameter: Any) -> Strip:
    """How a new table cleans text, given the parameter `strip`."""
    return NORMALIZE if parameter else False


def stored_strip(value: Any) -> Strip:
    """`strip` as a stored model holds it."""
    return NORMALIZE if value == NORMALIZE else bool(value)


def merged_strip(ours: Strip, theirs: Strip) -> Strip:
    """`strip` for the sum of two tables. Normalizing would hide the keys of one that only trims."""
    return ours if ours == theirs else bool(ours)


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    if value is None or type(value) in (int, str):
        return value is None
    if isinstance(value, _MAY_BE_NAN):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def is_of_pandas(value: Any, *classes: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(value, getattr(pandas, c)) for c in classes)


def to_utf8(text: str) -> bytes:
    """UTF-8 that lets lone surrogates through, as Python strings may hold them."""
    return text.encode("utf-8", "surrogatepass")


def from_utf8(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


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
        return _whole_text(value) if float(value).is_integer() else repr(float(str(value)))
    if isinstance(value, Decimal):
        digits = format(value, "f")
        return _respell(digits.rstrip("0").rstrip(".") if "." in digits else digits)
    if isinstance(value, bytes):
        return _respell(value.decode("utf-8", "surrogateescape"))
    if isinstance(value, datetime):
        return _moment_text(value)
    if isinstance(value, timedelta):
        return str(timedelta(value.days, value.seconds, value.microseconds))  # pandas' has its own
    if isinstance(value, date | time | UUID) or is_of_pandas(value, "Period", "Interval"):
        return str(value)
    if isinstance(value, Enum):
        return from_utf8(key_of(value.value))
    if isinstance(value, complex | np.complexfloating):
        raise ValueError("Complex data not supported: a category is text, a real number or a date.")
    raise CategoryError(
        f"A category must be a string, a number, a boolean or a date; got the "
        f"{type(value).__name__} {value!r:.60}. Convert the column to strings."
    )


def exact_limit(dtype: Any) -> int:
    """From this size on, floats of a type stand for more than one whole number each."""
    return 2 ** (np.finfo(dtype).nmant + 1)


def _whole_text(value: Any) -> str:
    if abs(float(value)) >= exact_limit(type(value) if isinstance(value, np.floating) else float):
        raise ValueError(
            f"The category {value} is a float that has lost its last digits, so different ids "
            "would count as one. Read the column as text or as integers; in pandas, one blank "
            'turns it into floats unless you pass dtype=str or "Int64".'
        )
    return str(int(value))


def _moment_text(moment: datetime) -> str:
    """ISO format to the microsecond; in UTC if there is a zone, and a bare date at midnight."""
    if moment.tzinfo is not None:
        moment = moment.astimezone(timezone.utc)
    return datetime.isoformat(moment, " ").removesuffix(" 00:00:00")
