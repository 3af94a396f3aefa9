"""Target encoding: from rows and a count table to the matrix of their features."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from countwise.categorical.cases import Cases, all_cases, among_all_cases, cases_of, copy_features
from countwise.categorical.correlation import (
    beyond_parent,
    correlations_of,
    estimated_coefficients,
    visible_folds,
)
from countwise.categorical.formula import NO_NOISE, Formula, SplitParams, apply_formula
from countwise.categorical.out_of_fold import ONE_SPLIT, Splits
from countwise.categorical.parameters import CountParams
from countwise.categorical.parents import ancestors_of, inherited
from countwise.categorical.table import CountTable
from countwise.columns.key_sets import KeySet, Rows
from countwise.core.arrays import Array, offsets_of
from countwise.definitions.lists import list_layout, over_values
from countwise.definitions.log_odds import Feature, layout, priors_of
from countwise.kernels.hashing import mixed
from countwise.kernels.memory import empty_matrix
from countwise.kernels.strings import Spans

_Found = tuple[KeySet, Array, Array]  # the cells of each key, and the key of each row
_KEPT_VALUES = 2**23  # features of cases, for the next batches of training rows
_BLOCK_VALUES = 2**15  # statistics worked on at a time, so that they stay in cache


class TrainingRows(NamedTuple):
    """What sets training rows apart from new ones."""

    split_of: Array  # the training split that each row is encoded from
    own: Array  # whether the row is itself among the counted rows that `total` must leave out
    noise: Array  # a random word for each row, or NO_NOISE


def layouts(table: CountTable, features: Sequence[str]) -> list[list[Feature]]:
    """The output columns of each column and cross."""
    single, key_schema = layout(features, table.classes), table.key_schema
    return [
        list_layout(single) if s[0] in key_schema.lists else single for s in key_schema.key_sets
    ]


class CountTransformer:
    """Features from one table with one set of parameters. Threads may share it."""

    def __init__(self, table: CountTable, params: CountParams, splits: Splits = ONE_SPLIT) -> None:
        self.table, self.params, self.formula = table, params, Formula.of(params, table.classes)
        self.width = len(layout(params.features, table.classes))
        visible, of_folds = splits.visible, table.totals
        ends = offsets_of(np.array(list(map(len, layouts(table, params.features))))).tolist()
        self.places = dict(
            zip(table.key_schema.key_sets, starmap(slice, pairwise(ends)), strict=True)
        )
        self.n_features = ends[-1]
        totals = np.stack([of_folds[folds].sum(axis=0) for folds in visible])
        if len(visible) > 1 and not totals[:, -1].all():
            raise ValueError(
                "The rows all fall in one fold, which leaves them no rows to learn from. If a "
                "group or id column picks the folds, use one with more values."
            )
        priors = priors_of(totals, params.prior, table.classes)
        self.is_numeric = table.classes is None
        self.ancestors = ancestors_of(params.parents, table.key_schema)

        self._kept: dict[tuple[KeySet, np.bool_], Array] = {}
        self._splits, r = dict.fromkeys(table.counts, splits), {}
        if isinstance(params.prior_coefficient, str):
            correlations = correlations_of(table.overall, visible, self.is_numeric)
            for key_set, counts in table.counts.items():
                r[key_set] = (found := correlations(counts)).r
                self._splits[key_set] = Splits(visible_folds(visible, found), splits.whole)
        self.by_split = {
            key_set: SplitParams(
                priors,
                self._pools(key_set),
                self._scales(self._splits[key_set]),
                self.coefficients(key_set, r.__getitem__, totals),
            )
            for key_set in table.counts
        }

    def has_pool(self, key_set: KeySet) -> bool:
        """Whether rare values share a garbage bin. With a parent, they take its rate instead."""
        is_listed = self.table.sketch is None
        return self.formula.threshold > 0 and is_listed and key_set not in self.ancestors

    def coefficients(
        self, key_set: KeySet, correlation: Callable[[KeySet], Array], totals: Array
    ) -> Array:
        """The coefficient of each training split, given its totals."""
        if not isinstance(self.params.prior_coefficient, str):
            return np.full(len(totals), float(self.params.prior_coefficient))
        own = correlation(key_set)
        if key_set in self.ancestors:
            own = beyond_parent(own, correlation(self.ancestors[key_set][-1]))
        return estimated_coefficients(own, totals, self.is_numeric)

    def _scales(self, splits: Splits) -> Array:
        of_folds = self.table.totals[:, -1]
        rows = np.array([of_folds[folds].sum() for folds in splits.visible])
        return np.divide(of_folds[splits.whole].sum(), rows, out=np.ones(len(rows)), where=rows > 0)

    def _pools(self, key_set: KeySet) -> Array:
        counts = self.table.counts[key_set]
        if self.has_pool(key_set):
            return self._splits[key_set].garbage_bins(counts, self.formula)
        return np.zeros((len(self._splits[key_set].visible), counts.shape[2]))

    def transform_batch(
        self,
        rows: Rows,
        training: TrainingRows | None = None,
        done: Callable[[KeySet], None] = lambda key_set: None,
    ) -> Array:
        """`done` is called with each column and cross once its features are written."""
        if training is None:
            training = TrainingRows(
                np.zeros(rows.size, np.int32), np.zeros(rows.size, bool), NO_NOISE
            )
        alike = not len(training.noise) and (training.own.all() or not training.own.any())

        def fill(number: int, key_set: KeySet, out: Array) -> None:
            found = _, cells, codes = self.found(key_set, rows)
            ancestors = [self.found(ancestor, rows) for ancestor in self.ancestors.get(key_set, ())]
            lists = rows.lists.get(key_set)
            own = training if lists is None else TrainingRows(*map(lists.spread, training))
            by_case = alike and not ancestors and self._by_case(found, rows[key_set].keys, own)
            if by_case:
                copy_features(*by_case, out)
            else:
                noisy = own._replace(noise=noise_for(own.noise, number))
                for block, features in self._blocks(key_set, cells, codes, noisy, ancestors):
                    out[:, block] = features.T
            done(key_set)

        return self.matrix(rows, fill)

    def apply(self, stats: Array, split_of: Array, noise: Array, by_split: SplitParams) -> Array:
        features = np.empty((len(stats), self.width))
        apply_formula(stats, split_of, noise, by_split, self.formula, features)
        return features

    def statistics(self, key_set: KeySet, cells: Array, codes: Array, split_of: Array) -> Array:
        counts = self.table.counts[key_set]
        return self._splits[key_set].statistics(counts, cells, codes, split_of, self.is_numeric)

    def found(self, key_set: KeySet, rows: Rows) -> _Found:
        codes, keys = rows[key_set]
        return key_set, *self.table.counts[key_set].cells_of(keys, codes)

    def matrix(self, rows: Rows, fill: Callable[[int, KeySet, Array], None]) -> Array:
        """The matrix is laid out by column, so that each thread writes memory of its own.

        `fill` writes the features of one column or cross, for each of its codes.
        """
        numbers = {key_set: i for i, key_set in enumerate(self.places)}
        out = empty_matrix(self.n_features, rows.size, self.params.dtype)

        def work(key_set: KeySet) -> None:
            if (lists := rows.lists.get(key_set)) is None:
                fill(numbers[key_set], key_set, out[self.places[key_set]])
            else:
                of_values = np.empty((self.width, len(lists.row_of)))
                fill(numbers[key_set], key_set, of_values)
                out[self.places[key_set]] = over_values(of_values, lists.starts, lists.is_empty)

        rows.for_each(list(numbers), work)
        return out.T

    def _blocks(
        self,
        key_set: KeySet,
        cells: Array,
        codes: Array,
        training: TrainingRows,
        ancestors: Sequence[_Found] = (),
    ) -> Iterator[tuple[slice, Array]]:
        """The features of these rows, a few at a time."""
        size = _BLOCK_VALUES // self.table.overall.shape[2]
        for start in range(0, len(codes), size):
            block = slice(start, start + size)
            split_of, own, noise = (field[block] for field in training)
            stats = self.statistics(key_set, cells, codes[block], split_of)
            stats[:, -1] = np.maximum(stats[:, -1] - own, 0)  # Spark may drop rare values
            by_split = self.by_split[key_set]
            if ancestors:
                known = [
                    (
                        self.by_split[ancestor],
                        self.statistics(ancestor, its_cells, its_codes[block], split_of),
                    )
                    for ancestor, its_cells, its_codes in ancestors
                ]
                by_split, split_of = inherited(by_split, split_of, known, self.is_numeric)
            yield block, self.apply(stats, split_of, noise, by_split)

    def _by_case(
        self, found: _Found, keys: Spans, training: TrainingRows
    ) -> tuple[Array, Array] | None:
        """The features of each case and the case of each row, unless few rows share a case."""
        (key_set, cells, codes), split_of, is_own = found, training.split_of, training.own[:1].any()
        n_splits, kept = len(self._splits[key_set].visible), self._kept

        def features_of(cells: Array, cases: Cases) -> Array:
            features = np.empty((len(cases.keys), self.width), self.params.dtype)
            as_rows = TrainingRows(cases.splits, np.full(len(features), is_own), NO_NOISE)
            for block, of_block in self._blocks(key_set, cells, cases.keys, as_rows):
                features[block] = of_block
            return features

        if 2 * len(cells) < len(codes):
            cases, case_of = cases_of(codes, split_of, len(cells), n_splits)
            return features_of(cells, cases), case_of
        if not self.table.counts[key_set].has_as_keys(keys):
            return None
        # Every batch has these keys, so the features of all their cases serve again.
        if (key_set, is_own) not in kept and self._are_worth_keeping(keys.size * n_splits):
            all_cells = np.arange(keys.size, dtype=np.int32).reshape(-1, 1)
            kept[key_set, is_own] = features_of(all_cells, all_cases(keys.size, n_splits))
        features = kept.get((key_set, is_own))
        return (
            None
            if features is None
            else (features, among_all_cases(cells[:, 0], split_of, n_splits))
        )

    def _are_worth_keeping(self, n_cases: int) -> bool:
        n_kept = sum(map(len, list(self._kept.values())))
        return 2 * n_cases < self.table.n_rows and (n_kept + n_cases) * self.width <= _KEPT_VALUES


def noise_for(words: Array, key_set_number: int) -> Array:
    return mixed(words, key_set_number) if len(words) else words
