"""Counting in plain Python, for a process that has had little text so far.

Loading the kernels takes as long as Python needs for some pages of text, and compiling them takes
seconds. So the interpreter does the work until it has spent about as much as loading would cost.
From then on, and from the first input that it cannot take, everything runs compiled.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from countwise.columns.frames import as_arrow
from countwise.core.arrays import offsets_of
from countwise.kernels.sparse_rows import Rows

_COST_OF_TERM, _COST_OF_DOCUMENT, _COST_OF_CALL = 4, 32, 1024


class Budget:
    """What the interpreter may still do, in characters of text that are cut into single words."""

    def __init__(self, left: int) -> None:
        self.left = left

    def spend(self, cost: int) -> bool:
        """Whether there was enough. If not, there is none from now on."""
        self.left -= cost
        return self.left > 0

    def spend_on_terms(self, n_terms: int) -> bool:
        """`spend`, for putting a vocabulary into a dict."""
        return self.spend(_COST_OF_TERM * n_terms)

    def documents(self, column: Any, cost_of_character: int) -> list[str] | None:
        """The documents, if they are all strings and there is enough for them."""
        documents = self._as_list(column)
        if documents and set(map(type, documents)) == {str}:
            cost = cost_of_character * sum(map(len, documents))
            return documents if self.spend(cost + _COST_OF_CALL) else None
        self.left = 0
        return None

    def _as_list(self, column: Any) -> list[Any] | None:
        """It leaves alone what is large, and what may be read just once."""
        if type(column) in (list, tuple) or getattr(column, "dtype", None) == np.dtype(object):
            return list(column) if self.spend(_COST_OF_DOCUMENT * len(column)) else None
        if isinstance(column, np.ndarray):
            return column.tolist() if self.spend(_COST_OF_DOCUMENT * column.size) else None
        arrow = as_arrow(column)
        if arrow is not None and arrow.nbytes < self.left:
            with suppress(pa.ArrowInvalid):  # the compiled way explains what is wrong
                arrow.validate(full=True)
                return self._as_list(arrow.to_pylist())
        return None


BUDGET = Budget(2**18)


def rows_of(documents: Iterable[Mapping[str, int]], terms: Sequence[Any]) -> Rows:
    """Sorted rows, from each document's counts by term. Only `terms` have a column.

    >>> [part.tolist() for part in rows_of([{"owl": 1, "ant": 2, "fox": 5}, {}], ["ant", "owl"])]
    [[0, 2, 2], [0, 1], [2, 1]]
    """
    column_of = {term: column for column, term in enumerate(terms)}
    rows = [
        sorted((column_of[term], count) for term, count in counts.items() if term in column_of)
        for counts in documents
    ]
    columns, counts = np.array(list(chain(*rows)), np.int32).reshape(-1, 2).T.copy()
    return Rows(offsets_of(np.fromiter(map(len, rows), np.int64)), columns, counts)
