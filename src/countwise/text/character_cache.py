"""The codes of single characters, which an array by code point finds sooner than a hash table.

In Python: `[cached_code_of(character) for character in text]`.
"""

from collections.abc import Callable

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.kernels.jit import at, kernel
from countwise.kernels.sparse_rows import renumber
from countwise.kernels.strings import Spans
from countwise.text.code_points import LAST_ASCII, decode
from countwise.text.tokenizer import Output


class CharacterCache:
    """One thread's characters, numbered from 1 as it meets them, each with its code."""

    def __init__(self) -> None:
        self._numbers, self._codes = np.zeros(0x110000, np.int32), np.zeros(1, np.int32)

    def codes(
        self, documents: Spans, encode: Callable[[Spans], Array], scratch: Scratch
    ) -> tuple[Array, Array]:
        """The codes of all characters, and their bounds by document."""
        most = int(documents.ends[-1])
        new = Output.reserve(scratch, "char", most, documents.size)
        codes = scratch("character codes", most, np.int32)
        if n_new := _number(documents, self._numbers, len(self._codes), new, codes):
            met = Spans.of(documents.data, new.starts[:n_new], new.ends[:n_new])
            self._codes = np.append(self._codes, encode(met))
        codes = codes[: new.bounds[-1]]
        renumber(codes, self._codes)
        return codes, new.bounds


@kernel
def _number(documents: Spans, numbers: Array, first: int, new: Output, out: Array) -> int:
    """Write each character's number. Returns how many are new, which get those from `first` on."""
    size = n_new = 0
    for document in range(len(documents.starts)):
        position, end = documents.starts[document], documents.ends[document]
        while position < end:
            code, width = int(documents.data[at(position)]), 1
            if code > LAST_ASCII:
                code, width = decode(documents.data, position)
            if not numbers[at(code)]:
                new.starts[n_new], new.ends[n_new] = position, position + width
                numbers[at(code)], n_new = first + n_new, n_new + 1
            out[at(size)] = numbers[at(code)]
            position, size = position + width, size + 1
        new.bounds[document + 1] = size
    return n_new
