"""Values that differ only in case, accents, spaces or the padding of a number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.core.arrays import Array
from countwise.definitions.keys import from_utf8
from countwise.kernels.strings import Spans

_IGNORED = [
    (r"[\s\pZ\pM\p{Cf}_]+", ""),
    (r"(\pL)[-.']+", r"\1"),
    (r"^\+?0+([0-9])", r"\1"),
    (r"^(-?[0-9]+\.[0-9]*[1-9])0+$", r"\1"),
]


def lookalikes(new: Spans, known: Spans) -> Array:
    """For each new key, the place of a known one that looks like it, or -1.

    >>> new = Spans.from_texts(["São  Paulo", "007", "Rio"])
    >>> lookalikes(new, Spans.from_texts(["7", "sao_paulo"]))
    array([ 1,  0, -1], dtype=int32)
    """
    if not (new.size and known.size):
        return np.full(new.size, -1, np.int32)
    places = pc.index_in(_folded(new), _folded(known), skip_nulls=True)
    return places.fill_null(-1).to_numpy()


def _folded(keys: Spans) -> pa.Array:
    binary = keys.to_arrow()
    binary = pc.if_else(pc.match_substring_regex(binary, rb"[\xfe\xff]"), None, binary)
    try:
        texts = binary.cast(pa.large_string())
    except pa.ArrowInvalid:  # lone surrogates
        spelled = (key and from_utf8(key).encode(errors="replace") for key in binary.to_pylist())
        texts = pa.array(spelled, pa.large_string())
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    for pattern, replacement in _IGNORED:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts
