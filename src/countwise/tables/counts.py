"""The counts of one column or cross: an index from keys to cells, and the sums of each cell.

The sums have the axes cell, fold and statistic; `columns/labels.py` lists the statistics. A fitted
model has one fold, and cross fitting has several. A cell of zeros is the same as no cell.
"""

import copy
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.core.locking import Step, assign, run
from countwise.kernels.strings import Spans
from countwise.protocol import Part, Section
from countwise.tables.index import ExactIndex, Sketch, new_index
from countwise.tables.shuffled import as_part, rows_per_key, sums_of_part
from countwise.tables.statistics import Addends
from countwise.tables.sums import DenseSums, Shape, Sums, blocks, sum_of, zeros

Convert = Callable[[Sums], Sums]


class _RunningTotal(NamedTuple):
    setting: Hashable
    of_cells: Convert
    is_exact: bool
    total: Sums


class Counts:
    def __init__(self, sketch: Sketch, n_folds: int, n_statistics: int) -> None:
        self._sketch, self.index = sketch, new_index(sketch)
        self._sums = zeros((0, n_folds, n_statistics))  # it may have room for more cells
        self._running: dict[str, _RunningTotal] = {}

    @property
    def shape(self) -> Shape:
        return len(self.index), *self._sums.shape[1:]

    @property
    def sums(self) -> Sums:
        return self._sums.take(slice(len(self.index)))

    @sums.setter
    def sums(self, sums: Sums) -> None:
        self._sums, self._running = sums, {}

    def take(self, cells: Array | slice) -> Sums:
        return self._sums.take(cells)

    def readable(self, cells: Array, codes: Array) -> tuple[Array, Array, Array]:
        """An array of floats for a kernel that reads `floats[cells[codes]]`, and those two for it.

        Sparse sums are spread out for just these codes.
        """
        if isinstance(self._sums, DenseSums):
            return self._sums.values, cells, codes
        wanted = cells[codes]
        is_known = wanted >= 0
        places = np.where(is_known, np.cumsum(is_known).reshape(wanted.shape) - 1, -1)
        floats = self._sums.floats(wanted[is_known])
        return floats, places.astype(np.int32), np.arange(len(codes), dtype=np.int32)

    def floats_of(self, cell: int) -> Array:
        """The statistics of one cell's first fold."""
        sums = self._sums
        if isinstance(sums, DenseSums):
            return sums.values[cell, 0]
        return sums.floats(slice(cell, cell + 1))[0, 0]

    def cells_in_use(self) -> Array:
        return np.flatnonzero(self.sums.in_use())

    def cells_in_order(self, n_threads: int = 1) -> Array:
        """The cells in use, in an order that depends on their keys alone."""
        return self.index.in_order(self.cells_in_use(), n_threads)

    def has_as_keys(self, keys: Spans) -> bool:
        """Whether these are the index's own keys, so that the code of a row is its cell."""
        return isinstance(self.index, ExactIndex) and self.index.table.is_all(keys)

    def cells_of(self, keys: Spans, codes: Array, adds: bool = False) -> tuple[Array, Array]:
        """Cells and codes such that row i has `cells[codes[i]]`. It `adds` new keys, or not."""
        if self.has_as_keys(keys):
            return codes.reshape(-1, 1), np.arange(len(codes), dtype=np.int32)
        return self.index.add(keys) if adds else self.index.find(keys), codes

    def has(self, keys: Spans) -> Array:
        """Whether each key has any counts."""
        cells = self.index.find(keys)
        found: Array = cells.min(axis=1) >= 0
        is_used = self.take(cells[found].ravel()).in_use()
        found[found] = is_used.reshape(-1, cells.shape[1]).all(axis=1)
        return found

    def running_total(
        self, name: str, setting: Hashable, of_cells: Convert, is_exact: bool = False
    ) -> Sums:
        """The sum of `of_cells` over all cells, which updates keep current without another pass.

        `of_cells` must add up: its result for some cells is the sum of its results for their
        parts. The total is worked out again when the `setting` that it depends on changes. So it is
        after a removal, which may take out an outlier, unless `of_cells` does not round.
        """
        running = self._running.get(name)
        if running is None or running.setting != setting:
            total = _by_blocks(of_cells, self.sums)
            running = self._running[name] = _RunningTotal(setting, of_cells, is_exact, total)
        return running.total

    def count(self, keys: Spans, codes: Array, addends: Addends) -> None:
        """Row i has the key `codes[i]` among the distinct `keys`. See `CountTable.fill`."""
        if not len(self.index):
            cells = self.index.start_with(keys)
            self.sums = addends.summed(cells, codes, self.shape)
            return
        assert isinstance(self._sums, DenseSums) and not (self._sums.exact or addends.exact)
        cells, codes = self.cells_of(keys, codes, adds=True)
        self._sums.reserve(len(self.index))
        self._running = {}
        addends.add_to(self._sums.values, cells, codes)

    def stage(self, other: "Counts", ours: Convert | None, theirs: Convert) -> list[Step]:
        """The steps to `ours(self) + theirs(other)`. Without `ours`, only their cells are read."""
        used = other.cells_in_use()
        cells = slice(len(used)) if len(used) == len(other.index) else used  # which copies nothing
        return self._stage_addition(other.index.names(cells), theirs(other.take(cells)), ours)

    def _stage_addition(self, names: Spans, added: Sums, ours: Convert | None) -> list[Step]:
        self._sums.reserve(len(self.index) + names.size)
        sums = self._sums if ours is None else ours(self.sums)
        sums.reserve(len(self.index) + names.size)
        is_first, cells = not len(self.index), self.index.admit(names)
        if is_first:
            return [*sums.stage_put(cells, added), assign(self, _sums=sums, _running={})]
        old = sums.take(cells)
        new = old.plus(added)
        running = _updated(self._running, old, new) if ours is None else {}
        return [*sums.stage_put(cells, new), assign(self, _sums=sums, _running=running)]

    def stage_removal(self, other: "Counts", remainder: Callable[[Sums, Sums], Sums]) -> list[Step]:
        """The steps to `remainder(self, other)` in the cells that `other` uses.

        A cell that this table lacks is passed as zeros, for `remainder` to refuse.
        """
        used = other.cells_in_use()
        cells = self.index.find_named(other.index.names(used))
        known = np.flatnonzero(cells >= 0)
        old = self.take(cells[known])
        new = remainder(old.grouped(known, len(cells)), other.take(used)).take(known)
        exact = {name: running for name, running in self._running.items() if running.is_exact}
        running = _updated(exact, old, new)
        return [*self._sums.stage_put(cells[known], new), assign(self, _running=running)]

    def add(self, names: Spans, sums: Sums) -> None:
        """Add to the cells with these distinct names, in counts that nobody else sees yet."""
        run(self._stage_addition(names, sums, None))

    def only(self, cells: Array) -> "Counts":
        """New counts of just these cells, which hold nothing of the other keys."""
        some = Counts(self._sketch, *self.shape[1:])
        some.add(self.index.names(cells), self.take(cells))
        return some

    def tidied(self) -> "Counts":
        """These counts, or once most of their cells have decayed to nothing, those of the rest."""
        used = self.cells_in_use()
        return self.only(used) if len(used) < len(self.index) / 2 else self

    def collapsed(self, is_summed: Array) -> "Counts":
        """Counts of one fold, the sum of those that this mask picks, unless they have just one."""
        if self.shape[1] == 1:
            return self
        summed = copy.copy(self)
        summed.sums = self.sums.over_folds(is_summed)
        return summed

    def section(self) -> Section:
        n_cells, n_folds, n_statistics = self.shape

        def get() -> Part:
            cells = self.cells_in_use()
            return as_part(self.index.names(cells), self.take(cells))

        def add(part: Part) -> None:
            self.add(part.keys, sums_of_part(part, n_folds, n_statistics))

        nbytes = 8 * n_cells * n_folds * (n_statistics + 3 * self._sums.n_exact)  # roughly
        return Section(get, add, nbytes, rows_per_key(n_folds, self._sketch))


def _updated(totals: dict[str, _RunningTotal], old: Sums, new: Sums) -> dict[str, _RunningTotal]:
    """The running totals once some cells have changed from `old` to `new`."""
    if new.n_exact != old.n_exact:  # they were summed from floats, and may have been rounded
        return {}
    updated = {}
    for name, running in totals.items():
        before, after = (_by_blocks(running.of_cells, sums) for sums in (old, new))
        updated[name] = running._replace(total=running.total.plus(before.negated()).plus(after))
    return updated


def _by_blocks(of_cells: Convert, sums: Sums) -> Sums:
    return sum_of(of_cells(sums.take(block)) for block in blocks(sums.shape))
