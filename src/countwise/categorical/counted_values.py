"""Which values of each column a count table knows, for those that arrive in another spelling."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

from countwise.columns.key_sets import KeySet
from countwise.columns.spellings import CountedValues, GrowingShapes, ValuesOfCross
from countwise.core.arrays import Array
from countwise.definitions.spellings import drops_padding, other_keys, unpadded
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import Spans
from countwise.tables.counts import Counts
from countwise.tables.index import ExactIndex


def counted_values(
    columns: list[str], counts: Mapping[KeySet, Counts], shapes: Mapping[str, set[str]]
) -> dict[str, CountedValues]:
    """`shapes` are those that were noted while counting."""
    holders = {name: key_set for key_set in counts for name in key_set}
    values: dict[str, CountedValues] = {}
    for name in columns:
        if (name,) in counts:
            values[name] = _OfColumn(name, counts[name,], shapes[name])
        elif isinstance(index := counts[holders[name]].index, ExactIndex):
            values[name] = ValuesOfCross(name, index.table, holders[name].index(name), shapes[name])
        else:
            values[name] = _OfSketchedCross(name, shapes[name])
    return values


class _OfColumn(CountedValues):
    def __init__(self, name: str, counts: Counts, noted: set[str]) -> None:
        super().__init__(name, noted)
        self._counts, self._shapes = counts, GrowingShapes()

    def shapes(self) -> Collection[str]:
        index = self._counts.index
        return self._shapes.of(index.table) if isinstance(index, ExactIndex) else self.noted

    def has(self, keys: Spans) -> Array:
        return self._counts.has(keys)

    def key_for(self, value: Any, own: bytes) -> bytes:
        """A key that has rows is the value's own, which spares the search for other spellings."""
        if isinstance(index := self._counts.index, ExactIndex) and type(value) is not int:
            cell = index.table.find_one(own)
            if cell != ABSENT and self._counts.floats_of(cell)[-1] > 0:
                return own
        return super().key_for(value, own)


class _OfSketchedCross(CountedValues):
    """Of a column that is only in the crosses of a sketch, nothing is known but its shapes."""

    def shapes(self) -> Collection[str]:
        return self.noted

    def has(self, keys: Spans) -> Array:
        return np.zeros(keys.size, bool)

    def key_for(self, value: Any, own: bytes) -> bytes:
        if isinstance(value, Real) and not float(value) % 1 > 0 and other_keys(value, self.noted):
            raise ValueError(
                f"The column {self._name!r} was counted with text such as 007 or N/A, and a sketch "
                f"of its crosses cannot tell how {value} was spelled. Pass the column as text."
            )
        return unpadded(own) if isinstance(value, str) and drops_padding(self.noted) else own
