"""The 64-bit hash behind key tables, sketches, folds and noise.

Saved sketches depend on these exact values: changing them needs a new model-file version.
"""

import numpy as np

from countwise.core.arrays import Array
from countwise.definitions.hashing import LEFT, RIGHT, SPREAD
from countwise.kernels.intrinsics import folded_product
from countwise.kernels.jit import kernel, step
from countwise.kernels.strings import Spans, word_pair

_SPREAD = SPREAD - 2**64  # as a signed word


@step
def mix(left: int, right: int) -> int:
    """A well-spread word that depends on both arguments and their order."""
    return folded_product(folded_product(left ^ LEFT, right ^ RIGHT), _SPREAD)


@step
def uniform(word: int) -> float:
    """A hash as a number strictly between 0 and 1."""
    return ((word & (2**52 - 1)) + 0.5) / 2**52


@step
def hash_span(data: Array, start: int, end: int, seed: int) -> int:
    first, second = word_pair(data, start, end)
    state = mix(first ^ seed, second + (end - start + seed) * _SPREAD)
    while start + 16 < end:
        start += 16
        first, second = word_pair(data, start, end)
        state = mix(first ^ seed, second + state)
    return state


@kernel
def hash_spans(spans: Spans, seed: int, out: Array) -> None:
    for i in range(len(spans.starts)):
        out[i] = hash_span(spans.data, spans.starts[i], spans.ends[i], seed)


def hashes_of(spans: Spans, seed: int) -> Array:
    hashes = np.empty(spans.size, np.int64)
    hash_spans(spans, seed, hashes)
    return hashes


def mixed(words: Array, salts: Array | int) -> Array:
    """`mix` of each word with its salt, or with one salt for all."""
    out = np.empty(len(words), np.int64)
    out[:] = salts
    _mix_into(np.array(words, np.int64), out)
    return out


@kernel
def _mix_into(words: Array, salts: Array) -> None:
    for i in range(len(words)):
        salts[i] = mix(words[i], salts[i])
