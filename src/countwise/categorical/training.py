"""Cross fitting: features for training rows, none of which may see its own label.

The rows are counted by fold, and each is encoded from the counts of the other folds. Rows in memory
can have stratified folds, follow a splitter, or be encoded in time order. For rows in batches a
fold is a hash of an id, so that both passes over the rows agree on it.
"""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from countwise.categorical import folds
from countwise.categorical.formula import NO_NOISE
from countwise.categorical.ordered import OrderedEncoder
from countwise.categorical.out_of_fold import Splits
from countwise.categorical.parameters import CountParams
from countwise.categorical.spec import CountSpec
from countwise.categorical.table import CountTable
from countwise.categorical.transformer import CountTransformer, TrainingRows
from countwise.columns.key_sets import KeySet, Rows
from countwise.columns.labels import Labelling, Target, read_weights
from countwise.core.arrays import Array
from countwise.kernels.hashing import mixed
from countwise.protocol import Batch
from countwise.tables.statistics import Addends

_NOISE_SALT = -1  # keeps a row's noise independent of its fold


class InMemory(NamedTuple):
    """All training rows at once. Each method gives their table and their features."""

    spec: CountSpec
    params: CountParams
    rows: Rows
    target: Target

    def fit_transform(self, batch: Batch) -> tuple[CountTable, Array]:
        cv, groups, times = self.params.cv, batch.groups, batch.times
        if times is None and not isinstance(cv, str):
            return (
                self.without_folds()
                if cv is None
                else self.in_folds(self._folds(cv, batch, groups))
            )
        if not isinstance(cv, Integral | str):
            raise ValueError(
                f"With times, a row sees earlier rows only, which cv={cv!r:.40} would undo. "
                "Leave out one of the two."
            )
        if groups is not None:
            raise ValueError("Rows in time order have no folds for groups. Pass times or groups.")
        return self.in_order(folds.timeline(times, self.rows.size))

    def without_folds(self) -> tuple[CountTable, Array]:
        table, size = self._counted(), self.rows.size
        as_new = TrainingRows(np.zeros(size, np.int32), np.zeros(size, bool), self._noise())
        return table, CountTransformer(table, self.params).transform_batch(self.rows, as_new)

    def in_order(self, timeline: folds.Timeline) -> tuple[CountTable, Array]:
        transformer = CountTransformer(self._counted(), self.params)
        encoder = OrderedEncoder(transformer, self.rows, self.target.outcomes, timeline)
        return transformer.table, encoder.transform_batch(self._noise())

    def in_folds(self, dealt: folds.Folds) -> tuple[CountTable, Array]:
        if dealt.train_masks is None:  # count each fold, and let it learn from all the others
            visible, whole = ~np.eye(dealt.n_folds, dtype=bool), np.ones(dealt.n_folds, bool)
            of_rows = [dealt.of_row]
        else:  # count each training split as if it were a fold, and then all rows as one more
            identity = np.eye(dealt.n_folds + 1, dtype=bool)
            visible, whole = identity[:-1], identity[-1]
            masks = [*dealt.train_masks, np.ones(self.rows.size, bool)]
            of_rows = [np.where(mask, i, -1).astype(np.int32) for i, mask in enumerate(masks)]
        # Exact sums in every fold would be slow, and only the variance of a number needs them.
        addends = Addends.of(self.target.outcomes)
        needs_variance = self.target.classes is None and self.params.prior_coefficient == "auto"
        rounds = bool(addends.exact) and not needs_variance
        of_folds = addends._replace(folds=of_rows, exact={} if rounds else addends.exact)
        table = self._counted(of_folds, len(whole))
        training = TrainingRows(dealt.of_row, self.target.outcomes.weights > 0, self._noise())
        transformer = CountTransformer(table, self.params, Splits(visible, whole))
        parents = set().union(*transformer.ancestors.values())

        def collapse(key_set: KeySet) -> None:
            """Sum the folds at once, so that the next column's features can reuse their memory."""
            if key_set not in parents:
                table.counts[key_set] = table.counts[key_set].collapsed(whole)

        features = transformer.transform_batch(self.rows, training, collapse)
        if rounds:
            return self._counted(addends), features
        return table.collapsed(whole, self.rows.n_threads), features

    def _folds(self, cv: Any, batch: Batch, groups: Any) -> folds.Folds:
        slots, seed = self.target.outcomes.slots, self.spec.seed
        if not isinstance(cv, Integral):
            X = slots if isinstance(batch.X, Mapping) else batch.X  # a splitter would count keys
            splits = cv.split(X, batch.y, groups) if hasattr(cv, "split") else cv
            return folds.listed_folds(splits, len(slots), groups)
        if groups is not None:
            return folds.group_folds(groups, len(slots), int(cv), seed)
        return folds.stratified_folds(slots, int(cv), seed)

    def _counted(self, addends: Addends | None = None, n_folds: int = 1) -> CountTable:
        table = self.spec.new_table(self.target.classes, n_folds)
        table.fill(self.rows, addends or Addends.of(self.target.outcomes))
        return table

    def _noise(self) -> Array:
        n_ids = self.rows.size if self.params.noise_scale else 0
        return _noise(self.params, np.arange(n_ids), self.spec.seed)


class InBatches:
    """The second pass over training rows, which were counted by fold, a batch at a time."""

    def __init__(self, table: CountTable, params: CountParams) -> None:
        self._n_folds, self._seed, self._params = len(table.totals), table.seed, params
        visible = np.eye(self._n_folds, dtype=bool) != (self._n_folds > 1)
        self._transformer = CountTransformer(
            table, params, Splits(visible, np.ones(self._n_folds, bool))
        )

    def transform_batch(self, batch: Batch) -> Array:
        table = self._transformer.table
        rows = table.key_schema.rows(batch.X, batch.n_threads, encoders=table.encoders(grow=False))
        training = TrainingRows(
            folds.hashed_folds(np.asarray(batch.fold_ids), self._n_folds, self._seed),
            (read_weights(batch.weights, rows.size) > 0) & (self._n_folds > 1),
            _noise(self._params, np.asarray(batch.row_ids), self._seed),
        )
        return self._transformer.transform_batch(rows, training)


def transform_ordered(table: CountTable, params: CountParams, batch: Batch) -> Array:
    """The features of all the rows that a table was counted from, each from its own past."""
    rows = table.key_schema.rows(batch.X, batch.n_threads)
    labelling = Labelling("numeric" if table.classes is None else "classes", table.classes)
    outcomes = labelling.read(batch.y, batch.weights, rows.size).outcomes
    timeline = folds.timeline(batch.times, rows.size)
    noise = _noise(params, np.arange(rows.size), table.seed)
    encoder = OrderedEncoder(CountTransformer(table, params), rows, outcomes, timeline)
    return encoder.transform_batch(noise)


def _noise(params: CountParams, row_ids: Array, seed: int) -> Array:
    return mixed(mixed(row_ids, _NOISE_SALT), seed) if params.noise_scale else NO_NOISE
