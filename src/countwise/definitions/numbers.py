"""A value as a number, and what programs and people write where there is none."""

import math
import re
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np

from countwise.definitions.keys import MISSING, key_of

NO_NUMBER = re.compile(r"(?i)(|n/?a|n\.a\.|nan|null|none|nil|<na>|\\n|#n/a|[?.]|-+)")
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)


def plain_number(name: str, value: Any) -> float:
    """
    >>> [plain_number("amount", value) for value in (2, " 1.5", True, None, "NA")]
    [2.0, 1.5, 1.0, nan, nan]
    """
    if isinstance(value, str) and NO_NUMBER.fullmatch(value.strip()):
        return math.nan
    try:
        if not isinstance(value, _TIMES) and not math.isinf(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        if np.ndim(value) == 0 and not isinstance(value, Mapping) and key_of(value) == MISSING:
            return math.nan
    raise not_a_number(name, value)


def not_a_number(name: str, value: Any) -> ValueError:
    return ValueError(f"The numeric column {name!r} holds {value!r:.60}, not a finite number.")
