"""A column of numbers as the keys of its bins. `definitions/bins.py` does one value at a time."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from countwise.columns.codes import Encoded, encode
from countwise.columns.frames import as_arrow, as_objects
from countwise.core.arrays import Array
from countwise.definitions.bins import Edges, bin_keys, narrow_twins, number_of, one_number
from countwise.kernels.strings import Spans


def binned(column: Any, edges: Edges) -> Encoded:
    numbers = as_numbers(column)
    codes = np.searchsorted(np.array(edges, float), numbers, side="right").astype(np.int32)
    codes += numbers == np.array(narrow_twins(edges))[codes]
    codes[np.isnan(numbers)] = len(edges) + 1
    return Encoded(codes, Spans.from_bytes(bin_keys(edges)))


def as_numbers(column: Any) -> Array:
    """Floats, with NaN for what is missing."""
    array = as_arrow(column)
    if array is None:
        return np.array([one_number(value) for value in as_objects(column)], float)
    if array.type in (pa.float32(), pa.float64()) or pa.types.is_integer(array.type):
        return np.asarray(array.cast(pa.float64(), safe=False).to_numpy())
    codes, keys = encode(array)
    used = np.flatnonzero(np.bincount(codes, minlength=keys.size))
    numbers = np.full(keys.size, math.nan)
    try:
        numbers[used] = keys.take(used).to_arrow().cast(pa.large_string()).cast(pa.float64())
    except pa.ArrowInvalid:  # some are missing, padded or no numbers
        numbers[used] = [number_of(key) for key in keys.take(used).to_bytes()]
    return numbers[codes]
