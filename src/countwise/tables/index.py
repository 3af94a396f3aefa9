"""Where a key's counts live: in a cell of its own, or in several cells that it shares.

Both indexes hand out cell numbers 0, 1, 2, ... as cells are first used, so the counts behind a
sketch take memory only for its cells that are in use.
"""

import weakref

import numpy as np

from countwise.core.arrays import Array, with_room
from countwise.core.modelfile import State, require, stored
from countwise.core.params import integer
from countwise.kernels.hashing import hashes_of, mixed
from countwise.kernels.key_sort import sorted_order
from countwise.kernels.key_table import ABSENT, KeyTable, encode_keys
from countwise.kernels.strings import Spans

Sketch = tuple[int, int] | None  # depth and bits; None for an exact table
SKETCH_DEPTH, SKETCH_BITS = integer(1, 16), integer(1, 26)

_SKETCH_SEED = 0  # the same everywhere, so that any two sketches of one size can be merged


class ExactIndex:
    """One cell for each key."""

    def __init__(self) -> None:
        self.table = KeyTable()
        self._first_starts: weakref.ref[Array] | None = None

    def __len__(self) -> int:
        return len(self.table)

    def add(self, keys: Spans) -> Array:
        """The cells of each key, one row per key. New keys get new cells."""
        return self.table.add(keys).reshape(-1, 1)

    def start_with(self, keys: Spans) -> Array:
        """`add`, for the first keys, which are distinct."""
        self.table = KeyTable.of_distinct(*keys.pack_padded())
        self._first_starts = weakref.ref(keys.starts)
        return np.arange(keys.size, dtype=np.int32).reshape(-1, 1)

    def find(self, keys: Spans) -> Array:
        """The cells of each key, with ABSENT for those that are not in use."""
        # Training rows are encoded right after they were counted, which needs no look-up.
        if self._first_starts is not None and self._first_starts() is keys.starts:
            return np.arange(keys.size, dtype=np.int32).reshape(-1, 1)
        return self.table.find(keys).reshape(-1, 1)

    def names(self, cells: Array | slice) -> Spans:
        """What these cells are called in every index of this kind."""
        return self.table.keys.take(cells)

    def admit(self, names: Spans) -> Array:
        """The cells with these names, which are put into use."""
        return self.table.add(names)

    def find_named(self, names: Spans) -> Array:
        return self.table.find(names)

    def in_order(self, cells: Array, n_threads: int = 1) -> Array:
        """These cells in an order that does not depend on how the rows arrived."""
        if len(cells) == len(self):  # all of them, which need no copy
            return sorted_order(self.table.keys, n_threads)
        return cells[sorted_order(self.table.keys.take(cells), n_threads)]

    def encode(self, cells: Array) -> State:
        return encode_keys(self.table.keys.take(cells))

    def restore(self, state: State) -> None:
        self.table = KeyTable.decode(state)


class SketchIndex:
    """A count-min sketch: each key has one cell in each of `depth` rows of `2**bits` cells."""

    def __init__(self, depth: int, bits: int) -> None:
        self.depth, self.bits = depth, bits
        self._size, self._positions = 0, np.zeros(0, np.int64)
        self._cell_after = np.zeros(depth << bits, np.int32)  # cell + 1, so that 0 is unused

    def __len__(self) -> int:
        return self._size

    @property
    def positions(self) -> Array:
        """Where each cell lies in the sketch: `row * 2**bits + column`."""
        return self._positions[: self._size]

    def add(self, keys: Spans) -> Array:
        return self.occupy(self._positions_of(keys))

    start_with = add

    def find(self, keys: Spans) -> Array:
        return self._cells_at(self._positions_of(keys))

    def names(self, cells: Array | slice) -> Spans:
        return Spans.from_rows(self.positions[cells])

    def admit(self, names: Spans) -> Array:
        return self.occupy(names.pack()[0].view(np.int64))

    def find_named(self, names: Spans) -> Array:
        return self._cells_at(names.pack()[0].view(np.int64))

    def in_order(self, cells: Array, n_threads: int = 1) -> Array:
        return cells[np.argsort(self.positions[cells])]

    def encode(self, cells: Array) -> State:
        return {"positions": self.positions[cells]}

    def restore(self, state: State) -> None:
        positions = stored(state, "positions", "i8", None)
        inside = (positions >= 0) & (positions < len(self._cell_after))
        require(inside.all(), "a cell lies outside its sketch")
        self._size, self._positions = len(positions), positions
        self._cell_after[positions] = np.arange(1, self._size + 1)
        require((self._cells_at(positions) == np.arange(self._size)).all(), "a cell occurs twice")

    def occupy(self, positions: Array) -> Array:
        """The cells at these positions, which are put into use."""
        new = np.unique(positions[self._cells_at(positions) == ABSENT])
        first, size = self._size, self._size + len(new)
        self._positions = with_room(self._positions, size)
        self._positions[first:size] = new
        self._size = size  # in this order, an interrupt leaves at worst some cells that stay empty
        self._cell_after[new] = np.arange(first + 1, size + 1)
        return self._cells_at(positions)

    def _cells_at(self, positions: Array) -> Array:
        return self._cell_after[positions] - 1

    def _positions_of(self, keys: Spans) -> Array:
        hashes, rows = hashes_of(keys, _SKETCH_SEED), np.arange(self.depth)
        words = mixed(np.repeat(hashes, self.depth), np.tile(rows, keys.size))
        return (words.reshape(-1, self.depth) & (2**self.bits - 1)) + (rows << self.bits)


Index = ExactIndex | SketchIndex


def new_index(sketch: Sketch) -> Index:
    return ExactIndex() if sketch is None else SketchIndex(*sketch)
