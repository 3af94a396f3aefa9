"""Ordered target statistics: encode each training row from strictly earlier rows.

With the labels 0, 1, 1 at the times 1, 2, 2, the rows get the class counts (0, 0), (1, 0), (1, 0).
Each distinct time, called a moment, is a training split of its own.
"""

from functools import cached_property, partial

import numpy as np

from countwise.categorical.correlation import correlations_before
from countwise.categorical.folds import Timeline
from countwise.categorical.formula import Formula, SplitParams
from countwise.categorical.out_of_fold import ONE_SPLIT, estimate, pool_if_rare
from countwise.categorical.parents import inherited
from countwise.categorical.transformer import CountTransformer, noise_for
from countwise.columns.key_sets import KeySet, Rows
from countwise.columns.labels import Outcomes, count_row
from countwise.core.arrays import Array, offsets_of
from countwise.definitions.log_odds import priors_of
from countwise.kernels.jit import kernel


class OrderedEncoder:
    def __init__(
        self, transformer: CountTransformer, rows: Rows, outcomes: Outcomes, timeline: Timeline
    ) -> None:
        self._transformer, self._rows = transformer, rows
        self._timeline, self._outcomes = timeline, outcomes
        self._no_pools = np.zeros((0, transformer.table.totals.shape[1]))
        self._totals = self._totals_by_moment(outcomes)
        self._priors = priors_of(self._totals, transformer.params.prior, transformer.table.classes)
        # The prior's weight is estimated anew in each period, which ends when the past has doubled.
        sizes = np.frexp(timeline.bounds[:-1])[1]
        _, self._period_starts, self._period_of = np.unique(sizes, True, True)

    def transform_batch(self, noise: Array) -> Array:
        return self._transformer.matrix(self._rows, partial(self._fill, noise))

    def _fill(self, noise: Array, number: int, key_set: KeySet, out: Array) -> None:
        transformer, lists = self._transformer, self._rows.lists.get(key_set)
        (params, stats), split_of = self._known(key_set), self._timeline.moment_of
        if lists is not None:
            split_of, noise = lists.spread(split_of), lists.spread(noise)
        if key_set in transformer.ancestors:
            ancestors = map(self._known, transformer.ancestors[key_set])
            params, split_of = inherited(params, split_of, ancestors, transformer.is_numeric)
        out[:] = transformer.apply(stats, split_of, noise_for(noise, number), params).T

    def _known(self, key_set: KeySet) -> tuple[SplitParams, Array]:
        """For a column or cross: the parameters of each moment, and each row's statistics."""
        transformer, totals = self._transformer, self._totals
        by_period = transformer.coefficients(
            key_set, self._correlations, totals[self._period_starts]
        )
        pools, scales = np.zeros(totals.shape), np.ones(len(totals))
        _, cells, codes = transformer.found(key_set, self._rows)
        pooled = pools if transformer.has_pool(key_set) else self._no_pools
        stats = self._past(cells, codes, *self._events_of(key_set, self._outcomes), pooled)
        return SplitParams(self._priors, pools, scales, by_period[self._period_of]), stats

    def _correlations(self, key_set: KeySet) -> Array:
        _, cells, codes = self._transformer.found(key_set, self._rows)
        centered, totals = self._centered
        (order, bounds, _), outcomes = self._events_of(key_set, centered)
        return correlations_before(
            bounds[self._period_starts], cells, codes[order], outcomes.take(order),
            totals[self._period_starts], self._transformer.is_numeric,
        )  # fmt: skip

    @cached_property
    def _centered(self) -> tuple[Outcomes, Array]:
        """Outcomes and totals less the first target, so that an offset costs no precision."""
        (slots, weights, values), order = self._outcomes, self._timeline.order
        if not len(values):
            return self._outcomes, self._totals
        outcomes = Outcomes.of(
            slots, weights, values - values[order[np.argmax(weights[order] > 0)]]
        )
        return outcomes, self._totals_by_moment(outcomes)

    def _totals_by_moment(self, outcomes: Outcomes) -> Array:
        one_cell, codes = np.zeros((1, 1), np.int32), np.zeros(self._rows.size, np.int32)
        totals = self._past(one_cell, codes, self._timeline, outcomes, self._no_pools)
        return totals[self._timeline.order[self._timeline.bounds[:-1]]]

    def _events_of(self, key_set: KeySet, outcomes: Outcomes) -> tuple[Timeline, Outcomes]:
        """In a column of lists, each value is an event."""
        if (lists := self._rows.lists.get(key_set)) is None:
            return self._timeline, outcomes
        moment_of = lists.spread(self._timeline.moment_of)
        order, bounds = np.argsort(moment_of, kind="stable"), offsets_of(np.bincount(moment_of))
        return Timeline(order, bounds, moment_of), outcomes.take(lists.row_of)

    def _past(
        self,
        cells: Array,
        codes: Array,
        timeline: Timeline,
        outcomes: Outcomes,
        pools: Array,
        before: Array | None = None,
    ) -> Array:
        """`before` has the statistics with which each cell starts."""
        n_stats = pools.shape[1]
        running = np.zeros((cells.max(initial=0) + 1, 1, n_stats))
        running[:, 0] = 0 if before is None else before
        stats = np.empty((len(codes), n_stats))
        _replay(
            timeline.order, timeline.bounds, cells, codes, outcomes, self._transformer.formula,
            ONE_SPLIT.whole, running, pools, stats,
        )  # fmt: skip
        return stats


class ContinuedEncoder(OrderedEncoder):
    """For new rows, which see all that the table has counted, and the earlier ones among them."""

    def _known(self, key_set: KeySet) -> tuple[SplitParams, Array]:
        transformer, n_moments = self._transformer, len(self._totals)
        counted, (_, cells, codes) = (
            transformer.by_split[key_set],
            transformer.found(key_set, self._rows),
        )
        keys, pools = np.arange(len(cells), dtype=np.int32), counted.pools.repeat(n_moments, axis=0)
        before = transformer.statistics(key_set, cells, keys, np.zeros_like(keys))
        pooled = pools if transformer.has_pool(key_set) else self._no_pools
        events = self._events_of(key_set, self._outcomes)
        stats = self._past(keys.reshape(-1, 1), codes, *events, pooled, before)
        coefficients = counted.coefficients.repeat(n_moments)
        return SplitParams(self._priors, pools, np.ones(n_moments), coefficients), stats

    def _totals_by_moment(self, outcomes: Outcomes) -> Array:
        return super()._totals_by_moment(outcomes) + self._transformer.table.totals[0]


@kernel
def _replay(
    order: Array,
    bounds: Array,
    cells: Array,
    codes: Array,
    outcomes: Outcomes,
    formula: Formula,
    only_fold: Array,
    running: Array,
    pools: Array,
    out: Array,
) -> None:
    """Walk through time, giving each row the statistics of strictly earlier rows.

    The rows of moment m are `order[bounds[m] : bounds[m + 1]]`. Unless `pools` is empty, its row m
    becomes the garbage bin as it stood before moment m.
    """
    numeric = formula.n_classes == 0
    for moment in range(len(bounds) - 1):
        rows = order[bounds[moment] : bounds[moment + 1]]
        for row in rows:
            estimate(running, cells[codes[row]], only_fold, only_fold, numeric, out[row])
        pooling = moment + 1 < len(pools)
        if pooling:
            for statistic in range(pools.shape[1]):
                pools[moment + 1, statistic] = pools[moment, statistic]
        for row in rows:
            for cell in cells[codes[row]]:
                if pooling:
                    pool_if_rare(running[cell, 0], -1.0, formula, pools[moment + 1])
                count_row(running[cell, 0], outcomes, row)
                if pooling:
                    pool_if_rare(running[cell, 0], 1.0, formula, pools[moment + 1])
