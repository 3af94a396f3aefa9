"""What the statistics of a cell mean: how rows are added to them, decayed and taken out again.

With classes they are the weight of each class. With a numeric target they are the weight, the
weighted sum and the weighted sum of squares. The number of rows comes last.
"""

from typing import NamedTuple

import numpy as np

from countwise.columns.labels import Outcomes, count_row
from countwise.core.arrays import Array
from countwise.core.modelfile import MAX_COUNT
from countwise.definitions.decay import NEGLIGIBLE
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.kernels.word_table import distinct_words
from countwise.protocol import never_counted, scaled_rows
from countwise.tables.exact import LOOK_AHEAD, ExactArray
from countwise.tables.sums import (
    MOST_DENSE,
    DenseSums,
    Entries,
    Shape,
    SparseSums,
    Sums,
    blocks,
    compact,
    is_plain,
)

WEIGHT, SUM, SQUARES = range(3)  # of a numeric target
ROWS = slice(-1, None)

_IN_CACHE = 2**16  # floats
_ROUNDING = 1e-9  # of imported sums, and of those that releases before 0.3 stored


def weight_columns(is_numeric: bool) -> slice:
    """The statistics that add up to a cell's weight."""
    return slice(1 if is_numeric else -1)


class Addends(NamedTuple):
    """What each row of a batch adds to the cells of its key. All columns share it."""

    outcomes: Outcomes
    # Each row goes into its fold in each of these arrays, unless that is negative.
    folds: list[Array]
    exact: dict[int, ExactArray]  # the terms that floats would round: WEIGHT, SUM and SQUARES
    is_tally: bool = False  # each row just adds 1 to its class

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Addends":
        _, weights, values = outcomes
        is_weighted, exact = bool((weights != 1).any()), {}
        if is_weighted and not is_plain(weights):
            exact[WEIGHT] = ExactArray.of(weights)
        if len(values):
            targets = ExactArray.of(values)
            exact[SUM] = targets.times(ExactArray.of(weights)) if is_weighted else targets
            exact[SQUARES] = exact[SUM].times(targets)
        return cls(outcomes, [np.zeros(len(weights), np.int32)], exact, not (is_weighted or exact))

    def take(self, rows: Array) -> "Addends":
        exact = {statistic: terms.take(rows) for statistic, terms in self.exact.items()}
        folds = [folds[rows] for folds in self.folds]
        return Addends(self.outcomes.take(rows), folds, exact, self.is_tally)

    def summed(self, cells: Array, codes: Array, shape: Shape) -> Sums:
        """The sums of these rows, of which row i goes into each of `cells[codes[i]]`."""
        if shape[2] <= MOST_DENSE:
            return self._dense(cells, codes, shape)
        lists = [entries for of_key in cells.T for entries in self._entries(of_key[codes], shape)]
        return SparseSums.of(shape[0], shape[2], *lists)

    def add_to(self, values: Array, cells: Array, codes: Array) -> None:
        """Add the rows to the floats of dense sums, which may round."""
        for folds in self.folds:
            if self.is_tally:
                _tally(cells, codes, folds, self.outcomes.slots, values)
            else:
                count_rows(cells, codes, folds, self.outcomes, values)

    def _dense(self, cells: Array, codes: Array, shape: Shape) -> DenseSums:
        values, exact = np.zeros(shape), {}
        self.add_to(values, cells, codes)
        for statistic, (terms, first_place) in self.exact.items():
            n_classes = 1 if SUM in self.exact else shape[2] - 1
            digits = np.zeros((n_classes, *shape[:2], terms.shape[1]), np.int64)
            for folds in self.folds:
                _count_digits(cells, codes, folds, self.outcomes.slots, terms, digits)
            for slot, of_class in enumerate(digits):
                exact[statistic + slot] = ExactArray.carried(of_class, first_place)
        return DenseSums.rounding(values, exact)

    def _entries(self, cell_of_row: Array, shape: Shape) -> list[Entries]:
        """Each pair of a cell and a class is counted like a cell with one class."""
        _, n_folds, n_statistics = shape
        slots, weights, values = self.outcomes
        codes, pairs = distinct_words(cell_of_row.astype(np.int64) * n_statistics + slots)
        one_class = self._replace(outcomes=Outcomes.of(np.zeros_like(slots), weights, values))
        own_cells = np.arange(len(pairs), dtype=np.int32)[:, None]
        sums = one_class.summed(own_cells, codes, (len(pairs), n_folds, 2)).dense()
        cells, classes = np.divmod(pairs, n_statistics)
        return [
            Entries(cells, classes, DenseSums(sums.values[:, :, :1], sums.exact)),
            Entries(cells, np.full(len(cells), n_statistics - 1), DenseSums(sums.values[:, :, 1:])),
        ]


@kernel
def count_rows(cells: Array, codes: Array, folds: Array, outcomes: Outcomes, stats: Array) -> None:
    """For each row and each cell of its key: `stats[cell, folds[row]] += its outcome`."""
    _, n_folds, n_stats = stats.shape
    for depth in range(cells.shape[1]):
        for row in range(len(codes)):
            ahead = row + LOOK_AHEAD
            if ahead < len(codes):
                cell = cells[at(codes[ahead]), depth]
                prefetch(stats, (cell * n_folds + folds[ahead]) * n_stats)
            if folds[row] >= 0:
                cell = cells[at(codes[row]), depth]
                count_row(stats[at(cell), at(folds[row])], outcomes, row)


@kernel
def _tally(cells: Array, codes: Array, folds: Array, slots: Array, stats: Array) -> None:
    """`count_rows` for classes without weights, in half the time."""
    (_, n_folds, n_stats), flat = stats.shape, stats.flat
    for depth in range(cells.shape[1]):
        for row in range(len(codes)):
            ahead = at(min(row + LOOK_AHEAD, len(codes) - 1))
            if stats.size > _IN_CACHE:
                prefetch(stats, (cells[at(codes[ahead]), depth] * n_folds + folds[ahead]) * n_stats)
            if folds[row] >= 0:
                first = (cells[at(codes[row]), depth] * n_folds + folds[row]) * n_stats
                flat[at(first + slots[row])] += 1
                flat[at(first + n_stats - 1)] += 1


@kernel
def _count_digits(
    cells: Array, codes: Array, folds: Array, slots: Array, terms: Array, sums: Array
) -> None:
    """For each row and each cell of its key: `sums[slots[row], cell, folds[row]] += terms[row]`."""
    _, n_cells, n_folds, width = sums.shape
    for depth in range(cells.shape[1]):
        for row in range(len(codes)):
            ahead = row + LOOK_AHEAD
            if ahead < len(codes):
                cell = slots[ahead] * n_cells + cells[at(codes[ahead]), depth]
                prefetch(sums, (cell * n_folds + folds[ahead]) * width)
            if folds[row] >= 0:
                digits = sums[at(slots[row]), at(cells[at(codes[row]), depth]), at(folds[row])]
                for place in range(width):
                    digits[place] += terms[row, place]


def are_in_range(sums: Sums, is_numeric: bool) -> bool:
    """Whether stored sums are finite, and none is negative but that of a numeric target."""
    values = (sums if isinstance(sums, DenseSums) else sums.entries().sums).values
    lowest = np.zeros(values.shape[2])
    if is_numeric:
        lowest[SUM] = -MAX_COUNT
    return bool(((values >= lowest) & (values <= MAX_COUNT)).all())


def scaled(sums: Sums, factor: float, is_numeric: bool) -> Sums:
    """A multiple of some sums. No row can be taken out of it, so only a variance needs digits."""
    if factor == 1:
        return sums
    return sums.scaled(factor, (WEIGHT, SUM, SQUARES) if is_numeric else ())


def without_negligible(sums: Sums, is_numeric: bool) -> Sums:
    """Zeros in each cell that is worth next to nothing, in rows and in weight."""
    is_kept = (
        np.maximum(sums.total_of(weight_columns(is_numeric)), sums.total_of(ROWS)) >= NEGLIGIBLE
    )
    return sums if is_kept.all() else sums.where(is_kept)


def center_of(totals: Sums) -> float:
    """What to subtract from a numeric target before its variance is worked out in floats.

    It is 0 unless the mean dwarfs the spread, as that of a timestamp does. It is a round number,
    so that it seldom changes with an update.
    """
    total = totals.over_folds(np.ones(totals.shape[1], bool))
    weight, target_sum, *_ = total.floats()[0, 0]
    if not (totals.n_exact and weight > 0):
        return 0.0
    mean = float(target_sum / weight)
    variance = centered(total, mean)[0, 0, SQUARES] / weight
    if variance <= 0:
        return mean
    step = 2.0 ** np.ceil(np.log2(1000 * np.sqrt(variance)))
    return float(np.rint(mean / step) * step)


def centered(sums: Sums, center: float) -> Array:
    """The statistics as floats, as if `center` had been subtracted from every target.

    >>> sums = DenseSums(np.array([[[2.0, 201, 100**2 + 101**2, 2]]]))
    >>> centered(sums, 100)
    array([[[2., 1., 1., 2.]]])
    """
    if not center:
        return sums.floats()
    dense, shift = sums.dense(), ExactArray.of(-center)
    deviations = dense.exactly(SUM).plus(dense.exactly(WEIGHT).times(shift))
    squares = dense.exactly(SQUARES).plus(dense.exactly(SUM).plus(deviations).times(shift))
    return DenseSums.rounding(dense.values.copy(), {SUM: deviations, SQUARES: squares}).values


def remainder(counted: Sums, taken: Sums, is_numeric: bool, what: str) -> Sums:
    """`counted - taken`, which must be the statistics of some rows.

    The subtraction is exact. But sums that were imported, or stored by an earlier release, have
    been rounded, and can leave a trace where nothing should be left. Only that trace is cleared.

    >>> counted, taken = np.array([[[[2.0, 0.3, 3]]], [[[1.0, 0.1 + 0.2, 2]]]])
    >>> remainder(DenseSums(counted), DenseSums(taken), False, "shop").floats()
    array([[[1., 0., 1.]]])
    """
    if (counted.total_of(ROWS) % 1).any():  # a file of version 1, or a CSV, does not say so itself
        raise scaled_rows()
    left = counted.plus(taken.negated())
    is_sound = np.concatenate(
        [_is_possible(left.take(block).floats(), is_numeric) for block in blocks(left.shape)]
    )
    doubtful = np.flatnonzero(~is_sound)
    for block in blocks((len(doubtful), *left.shape[1:])) if len(doubtful) else ():
        cells = doubtful[block]
        before, after = counted.take(cells).floats(), left.take(cells).floats()
        cleared = _without_rounding(before, after, is_numeric)
        if not _is_possible(cleared, is_numeric).all():
            raise never_counted(what)
        is_kept = np.ones(len(is_sound), bool)
        is_kept[cells] = False
        left = left.where(is_kept).plus(compact(DenseSums.of(cleared)).grouped(cells, len(is_kept)))
    return left


def _is_possible(stats: Array, is_numeric: bool) -> Array:
    """For each cell, whether some rows could have given these statistics."""
    weights, rows = stats[..., weight_columns(is_numeric)], stats[..., -1]
    is_possible = (weights >= 0).all(axis=-1) & ((weights > 0).sum(axis=-1) <= rows)
    is_possible &= np.where(rows > 0, weights.any(axis=-1), ~stats.any(axis=-1))
    if is_numeric:
        is_possible &= stats[..., SQUARES] >= 0
    return is_possible.all(axis=1)


def _without_rounding(before: Array, after: Array, is_numeric: bool) -> Array:
    sizes = np.abs(before)
    if is_numeric:  # a sum of mixed signs is as uncertain as the sizes of its terms
        terms = np.sqrt(before[..., WEIGHT] * before[..., SQUARES])
        sizes[..., SUM] = np.maximum(sizes[..., SUM], terms)
        sizes[..., SQUARES][before[..., SQUARES] == 0] = np.inf  # an import may lack the squares
    return np.where(np.abs(after) <= _ROUNDING * sizes, 0, after)
