"""Terms as the byte strings that tables hold.

A text term is its UTF-8. A user's analyzer may also yield numbers, bytes or tuples, as it may in
scikit-learn; those are kept as Python literals behind a byte that UTF-8 never uses.
"""

import ast
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from countwise.core.arrays import Array
from countwise.definitions.keys import from_utf8, to_utf8
from countwise.kernels.key_sort import sorted_order
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans

_LITERAL = b"\xff"
_BLOCK = 2**15


def pack_terms(terms: Sequence[Any]) -> Spans:
    if set(map(type, terms)) <= {str}:
        return Spans.from_texts(terms)
    return Spans.from_bytes(
        [to_utf8(t) if isinstance(t, str) else _LITERAL + ascii(_plain(t)).encode() for t in terms]
    )


def _plain(term: Any) -> Any:
    """The term in built-in types, with one spelling for values that Python holds equal."""
    if isinstance(term, np.generic):
        term = term.item()
    if isinstance(term, tuple):
        return tuple(map(_plain, term))
    if isinstance(term, int) or (isinstance(term, float) and term.is_integer()):
        return int(term)
    if type(term) in (str, bytes) or (isinstance(term, float) and np.isfinite(term)):
        return term
    raise TypeError(
        f"A term must be a string, bytes, a finite number or a tuple of those; got {term!r}. "
        "Have your tokenizer or analyzer return strings."
    )


def unpack_terms(keys: Spans) -> list[Any]:
    return names_of(keys).tolist()


def names_of(keys: Spans) -> Array:
    """The terms as an array of Python objects. Blocks keep the copies on the way small."""
    names = np.empty(keys.size, object)
    for start in range(0, keys.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        names[block] = _names_of_block(keys.take(block))
    return names


def _names_of_block(keys: Spans) -> Array:
    try:
        return keys.to_arrow().cast(pa.large_string()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:  # some are not text
        terms = (
            ast.literal_eval(key[1:].decode()) if key.startswith(_LITERAL) else from_utf8(key)
            for key in keys.to_bytes()
        )
        return np.fromiter(terms, object, keys.size)


def check_terms(keys: Spans) -> None:
    """Raise unless every key spells a term."""
    try:
        keys.to_arrow().cast(pa.large_string())
    except pa.ArrowInvalid:
        unpack_terms(keys)


def alphabetical(terms: KeyTable, ids: Array, n_threads: int) -> Array:
    """Some ascending ids, at least one, in the order of their terms."""
    keys = terms.keys
    if not terms.is_sorted and len(ids) == keys.size:
        ids = sorted_order(keys, n_threads)
    elif not terms.is_sorted:
        ids = ids[sorted_order(keys.take(ids), n_threads)]
    if keys.data[keys.starts[ids[-1]]] == _LITERAL[0]:  # literals sort last
        values = unpack_terms(keys.take(ids))
        return ids[sorted(range(len(values)), key=values.__getitem__)]
    return ids
