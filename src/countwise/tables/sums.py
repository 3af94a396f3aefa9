"""Sums by cell, fold and statistic: a dense array for a few statistics, sparse for many classes.

Floats add whole counts without rounding, so those are plain floats. A statistic with fractions,
such as the sum of a numeric target, is also kept exactly, and its floats are rounded from that.

Only `reserve`, and the steps that `stage_put` returns, change an object. A result may share memory
with what it was made from.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array, offsets_of, with_room
from countwise.core.locking import Step, assign
from countwise.core.modelfile import State, require, stored
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.tables.exact import LOOK_AHEAD, PLACES, ExactArray, sum_by_group, sum_by_mask

MOST_DENSE = 65  # statistics in a cell: 64 classes, and the rows
ALL = slice(None)

_LARGEST_PLAIN = 2**20  # billions of whole numbers up to this add up in a float without rounding
_SCALED_DIGITS = 5  # enough for the variance of numbers that differ only in their last bit
_WORTH_PREFETCHING = 1000  # cells
_BLOCK_VALUES = 2**20

Shape = tuple[int, int, int]  # cells, folds and statistics


class Entries(NamedTuple):
    """Sums as a list. Entries with the same cell and statistic add up."""

    cells: Array
    statistics: Array
    sums: "DenseSums"  # of the shape (entries, folds, 1)

    def take(self, which: Array) -> "Entries":
        return Entries(self.cells[which], self.statistics[which], self.sums.take(which))


class DenseSums:
    def __init__(self, values: Array, exact: dict[int, ExactArray] | None = None) -> None:
        self.values, self.exact = values, exact or {}  # the exact sums are by statistic

    @classmethod
    def rounding(cls, values: Array, exact: dict[int, ExactArray]) -> "DenseSums":
        """Sums that take over `values`, and overwrite the statistics that `exact` has."""
        for statistic, numbers in exact.items():
            values[:, :, statistic] = numbers.rounded()
        return cls(values, exact)

    @classmethod
    def of(cls, values: Array) -> "DenseSums":
        """Sums that start from any floats, and will add to them without rounding."""
        fractional = (s for s in range(values.shape[2]) if not is_plain(values[:, :, s]))
        return cls(values, {s: ExactArray.of(values[:, :, s]) for s in fractional})

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @property
    def n_exact(self) -> int:
        return len(self.exact)

    def exactly(self, statistic: int) -> ExactArray:
        return self.exact.get(statistic) or ExactArray.of(self.values[:, :, statistic])

    def rests(self) -> Iterator[tuple[int, int, Array]]:
        """What rounding took from the values: a statistic, a number from 1, and floats to add."""
        for statistic, rest in sorted(self.exact.items()):
            floats = self.values[:, :, statistic]
            for number in count(1):
                rest = rest.plus(ExactArray.of(-floats))
                floats = ExactArray.of(rest.rounded()).rounded()
                if not floats.any():
                    break
                yield statistic, number, floats

    def with_rests(self, rests: Iterable[tuple[int, Array]]) -> "DenseSums":
        """These sums, with floats added exactly to some of their statistics."""
        sums = DenseSums(self.values.copy(), dict(self.exact))
        for statistic, floats in rests:
            sums.exact[statistic] = sums.exactly(statistic).plus(ExactArray.of(floats))
        return self.rounding(sums.values, sums.exact)

    def dense(self) -> "DenseSums":
        return self

    def floats(self) -> Array:
        return self.values

    def entries(self) -> Entries:
        cells, statistics = np.nonzero(self.values.any(axis=1))
        sums = DenseSums(self.values[cells, :, statistics, None])
        if self.exact:
            numbers = sums.exactly(0)
            for exact in self.exact.values():
                numbers = numbers.widened(exact.places)
            for statistic, exact in self.exact.items():
                chosen = statistics == statistic
                numbers.digits[chosen] = exact.take(cells[chosen]).widened(numbers.places).digits
            sums.exact[0] = numbers
        return Entries(cells, statistics, sums)

    def in_use(self) -> Array:
        """Whether each cell has anything but zeros."""
        is_used = np.empty(len(self.values), bool)
        _find_used(np.ascontiguousarray(self.values), is_used)
        return is_used

    def total_of(self, statistics: slice) -> Array:
        """For each cell, the sum of some statistics over all folds."""
        return np.einsum("cfs->c", self.values[:, :, statistics])

    def take(self, cells: Array | slice) -> "DenseSums":
        values = self.values[cells] if isinstance(cells, slice) else _taken(self.values, cells)
        return DenseSums(values, {s: exact.take(cells) for s, exact in self.exact.items()})

    def where(self, is_kept: Array) -> "DenseSums":
        """These sums, with zeros in the cells that are not kept."""
        factors = is_kept[:, None, None]
        exact = {s: e._replace(digits=e.digits * factors) for s, e in self.exact.items()}
        return DenseSums(self.values * factors, exact)

    def plus(self, other: "Sums") -> "DenseSums":
        other = other.dense()
        exact = {s: self.exactly(s).plus(other.exactly(s)) for s in self.exact | other.exact}
        return self.rounding(self.values + other.values, exact)

    def negated(self) -> "DenseSums":
        return self.rounding(0 - self.values, {s: e.negated() for s, e in self.exact.items()})

    def scaled(self, factor: float, precise: Collection[int] = ()) -> "DenseSums":
        """A multiple. The `precise` statistics keep 129 bits or more, and the rest are floats."""
        products = {s: self.exactly(s).times(ExactArray.of(factor)) for s in precise}
        exact = {s: product.shortened(_SCALED_DIGITS) for s, product in products.items()}
        return self.rounding(self.values * factor, exact)

    def grouped(self, groups: Array, n_groups: int) -> "DenseSums":
        """Cell g of the result is the sum of the cells in group g. A negative group is left out."""
        exact = {s: numbers.grouped(groups, n_groups) for s, numbers in self.exact.items()}
        return self.rounding(sum_by_group(self.values, groups, n_groups), exact)

    def over_folds(self, is_summed: Array) -> "DenseSums":
        """Sums of one fold, which is the total of those that this mask picks."""
        exact = {s: numbers.summed(is_summed) for s, numbers in self.exact.items()}
        return self.rounding(sum_by_mask(self.values, is_summed), exact)

    def reserve(self, n_cells: int) -> None:
        """Have at least this many cells. The new ones are zeros."""
        if n_cells > len(self.values):
            values = with_room(self.values, n_cells)
            added = ((0, len(values) - len(self.values)), (0, 0), (0, 0))
            exact = {s: e._replace(digits=np.pad(e.digits, added)) for s, e in self.exact.items()}
            vars(self).update(values=values, exact=exact)

    def stage_put(self, cells: Array, new: "Sums") -> list[Step]:
        """The steps to `self[cells] = new`."""
        new, exact = new.dense(), {}
        steps: list[Step] = [partial(_put, self.values, cells, new.values)]
        for statistic in self.exact | new.exact:
            theirs = new.exactly(statistic)
            exact[statistic] = ours = self.exactly(statistic).widened(theirs.places)
            steps.append(
                partial(ours.digits.__setitem__, cells, theirs.widened(ours.places).digits)
            )
        return [*steps, assign(self, exact=exact)] if exact else steps

    def encode(self) -> State:
        """Equal sums give equal states: no unused place is kept, nor digits that floats hold."""
        exact = []
        for statistic, (digits, first_place) in sorted(self.exact.items()):
            numbers = ExactArray.carried(digits.astype(np.int64), first_place)
            if set(numbers.places) - {0}:
                exact.append({"statistic": statistic, **numbers._asdict()})
        return {"stats": self.values, "exact": exact}

    @classmethod
    def decode(cls, state: State, n_cells: int, n_folds: int, n_statistics: int) -> "DenseSums":
        exact = {}
        for entry in state["exact"]:
            statistic, first_place = entry["statistic"], entry["first_place"]
            require(type(statistic) is type(first_place) is int, "an exact sum has no place")
            digits = stored(entry, "digits", "i4", n_cells, n_folds, None)
            fits = first_place in PLACES and first_place + digits.shape[2] in PLACES
            require(fits and 0 <= statistic < n_statistics, "an exact sum is impossible")
            exact[statistic] = ExactArray(digits, first_place)
        return cls.rounding(stored(state, "stats", "f8", n_cells, n_folds, n_statistics), exact)


class SparseSums:
    """Only the statistics of a cell that are not zero, as one run of entries for each cell.

    A changed cell gets a new run at the end. Old runs are dropped once they are half of all.
    """

    def __init__(self, n_statistics: int, sizes: Array, statistics: Array, sums: DenseSums) -> None:
        self._n_statistics, self._statistics, self._sums = n_statistics, statistics, sums
        self._runs = np.stack([offsets_of(sizes)[:-1], sizes], axis=1)  # each cell's start and size
        self._n_written = self._n_live = len(statistics)

    @classmethod
    def of(cls, n_cells: int, n_statistics: int, *lists: Entries) -> "SparseSums":
        pairs = [e.cells.astype(np.int64) * n_statistics + e.statistics for e in lists]
        distinct, ids = np.unique(np.concatenate(pairs), return_inverse=True)
        groups = np.split(ids, np.cumsum([len(of_list) for of_list in pairs])[:-1])
        addends = (e.sums.grouped(g, len(distinct)) for e, g in zip(lists, groups, strict=True))
        sums = reduce(DenseSums.plus, addends)
        used = np.flatnonzero(sums.in_use())
        cells, statistics = np.divmod(distinct[used], n_statistics)
        sizes = np.bincount(cells, minlength=n_cells)
        return cls(n_statistics, sizes, statistics.astype(np.int32), sums.take(used))

    @property
    def shape(self) -> Shape:
        return len(self._runs), self._sums.shape[1], self._n_statistics

    @property
    def n_exact(self) -> int:
        return self._sums.n_exact

    def entries(self, cells: Array | slice = ALL) -> Entries:
        """The entries of some cells, which are numbered from 0."""
        starts, sizes = self._runs[cells].T
        numbers = np.repeat(np.arange(len(sizes)), sizes)
        places = (starts - offsets_of(sizes)[:-1])[numbers] + np.arange(len(numbers))
        return Entries(numbers, self._statistics[places], self._sums.take(places))

    def dense(self) -> DenseSums:
        if not self.n_exact:
            return DenseSums(self.floats())
        cells, statistics, sums = self.entries()
        digits, first_place = sums.exact[0]
        spread = np.zeros((self._n_statistics, len(self._runs), *digits.shape[1:]), np.int32)
        spread[statistics, cells] = digits
        exact = {s: ExactArray(spread[s], first_place) for s in range(self._n_statistics - 1)}
        return DenseSums(self.floats(), exact)

    def floats(self, cells: Array | slice = ALL) -> Array:
        runs = np.ascontiguousarray(self._runs[cells])
        floats = np.zeros((len(runs), *self.shape[1:]))
        _spread(runs, self._statistics, np.ascontiguousarray(self._sums.values), floats)
        return floats

    def in_use(self) -> Array:
        return self._runs[:, 1] > 0

    def total_of(self, statistics: slice) -> Array:
        is_summed = np.zeros(self._n_statistics, bool)
        is_summed[statistics] = True
        cells, of_entry, sums = self.entries()
        return np.bincount(cells, sums.total_of(ALL) * is_summed[of_entry], len(self._runs))

    def take(self, cells: Array | slice) -> "SparseSums":
        _, statistics, sums = self.entries(cells)
        return SparseSums(self._n_statistics, self._runs[cells, 1], statistics, sums)

    def where(self, is_kept: Array) -> "SparseSums":
        return self.grouped(np.where(is_kept, np.arange(len(is_kept)), -1), len(is_kept))

    def plus(self, other: "Sums") -> "SparseSums":
        return self.of(len(self._runs), self._n_statistics, self.entries(), other.entries())

    def negated(self) -> "SparseSums":
        entries = self.entries()
        return self._with(entries._replace(sums=entries.sums.negated()))

    def scaled(self, factor: float, precise: Collection[int] = ()) -> "SparseSums":
        entries = self.entries()
        return self._with(entries._replace(sums=entries.sums.scaled(factor, [0] * bool(precise))))

    def grouped(self, groups: Array, n_groups: int) -> "SparseSums":
        entries = self.entries()
        entries = entries._replace(cells=groups[entries.cells])
        return self.of(
            n_groups, self._n_statistics, entries.take(np.flatnonzero(entries.cells >= 0))
        )

    def over_folds(self, is_summed: Array) -> "SparseSums":
        entries = self.entries()
        return self._with(entries._replace(sums=entries.sums.over_folds(is_summed)))

    def _with(self, entries: Entries) -> "SparseSums":
        return self.of(len(self._runs), self._n_statistics, entries)

    def reserve(self, n_cells: int) -> None:
        self._runs = with_room(self._runs, n_cells)

    def stage_put(self, cells: Array, new: "Sums") -> list[Step]:
        if self._n_written > 2 * self._n_live:
            vars(self).update(vars(self.take(ALL)))  # the same sums, without the old runs
        numbers, statistics, sums = new.entries()
        sizes = np.bincount(numbers, minlength=len(cells))
        start, end = self._n_written, self._n_written + len(numbers)
        self._sums.reserve(end)
        self._statistics = with_room(self._statistics, end)
        self._statistics[start:end] = statistics
        runs = np.stack([start + offsets_of(sizes)[:-1], sizes], axis=1)
        n_live = self._n_live + len(numbers) - int(self._runs[cells, 1].sum())
        return [
            *self._sums.stage_put(np.arange(start, end), sums),
            partial(self._runs.__setitem__, cells, runs),
            assign(self, _n_written=end, _n_live=n_live),
        ]

    def encode(self) -> State:
        _, statistics, sums = self.entries()
        return sums.encode() | {
            "sizes": self._runs[:, 1].astype(np.int32),
            "statistics": statistics,
        }

    @classmethod
    def decode(cls, state: State, n_cells: int, n_folds: int, n_statistics: int) -> "SparseSums":
        sizes, statistics = (
            stored(state, "sizes", "i4", n_cells),
            stored(state, "statistics", "i4", None),
        )
        require((sizes >= 0).all() and sizes.sum() == len(statistics), "its sizes do not add up")
        require(
            ((statistics >= 0) & (statistics < n_statistics)).all(), "it counts an unknown class"
        )
        sums = DenseSums.decode(state, len(statistics), n_folds, 1)
        cells = np.repeat(np.arange(n_cells), sizes)
        return cls.of(n_cells, n_statistics, Entries(cells, statistics, sums))


Sums = DenseSums | SparseSums


def is_plain(addends: Array) -> bool:
    """Whether floats add these numbers without rounding."""
    return bool(
        np.abs(addends).max(initial=0) <= _LARGEST_PLAIN and (np.rint(addends) == addends).all()
    )


def compact(sums: Sums) -> Sums:
    """The same sums, dense or sparse as suits their number of statistics."""
    n_cells, _, n_statistics = sums.shape
    if n_statistics <= MOST_DENSE:
        return sums.dense()
    return (
        sums
        if isinstance(sums, SparseSums)
        else SparseSums.of(n_cells, n_statistics, sums.entries())
    )


def zeros(shape: Shape) -> Sums:
    sums = compact(DenseSums(np.zeros((0, *shape[1:]))))
    sums.reserve(shape[0])
    return sums


def decode_sums(state: State, shape: Shape) -> Sums:
    return compact((SparseSums if "sizes" in state else DenseSums).decode(state, *shape))


def rearranged(sums: Sums, places: Array, n_statistics: int) -> Sums:
    """Sums in which statistic i has become `places[i]`, or is dropped if that is negative."""
    if isinstance(sums, DenseSums) and n_statistics <= MOST_DENSE:
        values = np.zeros((*sums.shape[:2], n_statistics))
        values[:, :, places[places >= 0]] = sums.values[:, :, places >= 0]
        return DenseSums(
            values, {int(places[s]): e for s, e in sums.exact.items() if places[s] >= 0}
        )
    entries = sums.entries()
    entries = entries._replace(statistics=places[entries.statistics])
    kept = entries.take(np.flatnonzero(entries.statistics >= 0))
    return compact(SparseSums.of(sums.shape[0], n_statistics, kept))


def blocks(shape: Shape) -> Iterator[slice]:
    """Runs of cells that are small enough to hold densely. No cells give one empty run."""
    n_cells, n_folds, n_statistics = shape
    size = max(_BLOCK_VALUES // (n_folds * n_statistics), 1)
    return (slice(start, min(start + size, n_cells)) for start in range(0, n_cells or 1, size))


def sum_of(addends: Iterable[Sums]) -> Sums:
    return reduce(lambda total, addend: total.plus(addend), addends)


def _taken(values: Array, cells: Array) -> Array:
    """`values[cells]`"""
    if not _is_worth_prefetching(values, cells):
        return values.take(cells, axis=0)
    taken = np.empty((len(cells), *values.shape[1:]))
    _copy(values, np.array(cells, np.int64), taken, False)
    return taken


def _put(values: Array, cells: Array, new: Array) -> None:
    """`values[cells] = new`"""
    if _is_worth_prefetching(values, cells) and new.flags.carray:
        _copy(values, np.array(cells, np.int64), new, True)
    else:
        values[cells] = new


def _is_worth_prefetching(values: Array, cells: Array) -> bool:
    """That is three times as fast as NumPy on a large table, but checks no index."""
    is_large = len(cells) >= _WORTH_PREFETCHING and values.flags.carray
    return bool(is_large and cells.min() >= 0 and cells.max() < len(values))


@kernel
def _copy(values: Array, cells: Array, run: Array, puts: bool) -> None:
    """Copy some cells into `run`, or if it `puts`, out of it."""
    _, n_folds, n_statistics = values.shape
    size = n_folds * n_statistics
    for i in range(len(cells)):
        ahead = cells[at(min(i + LOOK_AHEAD, len(cells) - 1))] * size
        for offset in (0, size // 2, size - 1):
            prefetch(values, ahead + offset)
        source, target = values[at(cells[i])], run[i]
        if puts:
            source, target = target, source
        for fold in range(n_folds):
            for statistic in range(n_statistics):
                target[fold, statistic] = source[fold, statistic]


@kernel
def _spread(runs: Array, statistics: Array, values: Array, floats: Array) -> None:
    for cell in range(len(runs)):
        for entry in range(runs[cell, 0], runs[cell, 0] + runs[cell, 1]):
            for fold in range(values.shape[1]):
                floats[cell, fold, statistics[entry]] = values[entry, fold, 0]


@kernel
def _find_used(values: Array, is_used: Array) -> None:
    for cell in range(len(values)):
        used = False
        for fold in range(values.shape[1]):
            for statistic in range(values.shape[2]):
                used |= values[cell, fold, statistic] != 0
        is_used[cell] = used
