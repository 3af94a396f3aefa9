"""The keys of a column of numbers. The oracle is `[key_of(value) for value in column]`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.core.arrays import Array
from countwise.definitions.keys import MISSING, key_of
from countwise.kernels.strings import Spans
from countwise.kernels.word_table import distinct_words

# Between these sizes, Arrow prints a float as `key_of` does. A float32 is exact up to the second.
_LEAST_PLAIN, _MOST_PLAIN = 1e-3, {"float32": 2**24, "float64": 10**9}


def encode_numbers(column: pa.ChunkedArray) -> tuple[Array, Spans]:
    """A code for each row, and the distinct keys. The column holds integers, float32 or float64."""
    if pa.types.is_floating(column.type):
        return _encode_floats(column.to_numpy())
    values = (column.fill_null(0) if column.null_count else column).to_numpy()
    codes, words = distinct_words(values.astype(np.int64, copy=False))
    keys = _printed(words.astype(values.dtype, copy=False))
    if column.null_count:
        codes[column.is_null().to_numpy()] = len(keys)
        keys = pa.concat_arrays([keys, pa.array([MISSING], keys.type)])
    return codes, Spans.from_arrow(keys)


def _encode_floats(values: Array) -> tuple[Array, Spans]:
    bits = np.dtype(f"i{values.itemsize}")
    codes, words = distinct_words(values.view(bits).astype(np.int64, copy=False))
    distinct = words.astype(bits, copy=False).view(values.dtype)
    zeros, nans = np.flatnonzero(distinct == 0), np.flatnonzero(np.isnan(distinct))
    if len(zeros) > 1 or len(nans) > 1:  # one key, with other bits
        same = values.copy()
        same[values == 0], same[np.isnan(values)] = 0, np.nan
        return _encode_floats(same)
    keys, sizes = _printed(distinct), np.abs(distinct)
    is_odd = ~((sizes >= _LEAST_PLAIN) & (sizes < _MOST_PLAIN[values.dtype.name]))
    if is_odd.any():
        odd = distinct[is_odd]
        spelled = map(key_of, odd.tolist() if odd.dtype == np.float64 else odd)
        keys = pc.replace_with_mask(keys, is_odd, pa.array(spelled, keys.type))
    return codes, Spans.from_arrow(keys)


def _printed(numbers: Array) -> pa.Array:
    return pa.array(numbers).cast(pa.large_string()).view(pa.large_binary())
