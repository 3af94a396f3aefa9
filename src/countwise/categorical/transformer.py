"""Target encoding: from rows and a count table to the matrix of their features."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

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
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.tables.exact import LOOK_AHEAD

_Found = tuple[KeySet, Array, Array]  # the cells of each key, and the key of each row
_RUN = 512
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
            _, cells, codes = self.found(key_set, rows)
            ancestors = [self.found(ancestor, rows) for ancestor in self.ancestors.get(key_set, ())]
            lists = rows.lists.get(key_set)
            own = training if lists is None else TrainingRows(*map(lists.spread, training))
            if alike and 2 * len(cells) < len(codes) and not ancestors:
                self._fill_by_case(key_set, cells, codes, own, out)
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
        return key_set, self.table.counts[key_set].index.find(keys), codes

    def matrix(self, rows: Rows, fill: Callable[[int, KeySet, Array], None]) -> Array:
        """The matrix is laid out by column, so that each thread writes memory of its own.

        `fill` writes the features of one column or cross, for each of its codes.
        """
        numbers = {key_set: i for i, key_set in enumerate(self.places)}
        out = np.empty((self.n_features, rows.size), self.params.dtype)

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

    def _fill_by_case(
        self, key_set: KeySet, cells: Array, codes: Array, training: TrainingRows, out: Array
    ) -> None:
        """Rows with the same key and split are one case. Work out each case once, and copy."""
        case_of, keys, splits = _cases(codes, training.split_of, len(cells), self._splits[key_set])
        cases = TrainingRows(splits, training.own[: len(keys)], NO_NOISE)
        features = np.empty((len(keys), self.width), out.dtype)
        for block, of_block in self._blocks(key_set, cells, keys, cases):
            features[block] = of_block
        _copy_features(features, case_of, out)


def noise_for(words: Array, key_set_number: int) -> Array:
    return mixed(words, key_set_number) if len(words) else words


def _cases(codes: Array, split_of: Array, n_keys: int, splits: Splits) -> Sequence[Array]:
    """The case of each row, and the key and the split of each case."""
    n_splits = len(splits.visible)
    if n_splits == 1 or 8 * n_keys * n_splits < len(codes):  # few pairs are no case
        pairs = np.divmod(np.arange(n_keys * n_splits, dtype=np.int32), n_splits)
        if n_splits > 1:
            codes = codes * n_splits
            codes += split_of
        return codes, *pairs
    known = np.zeros((n_keys, n_splits), np.int32)
    case_of, keys, of_case = np.empty((3, len(codes)), np.int32)
    n_cases = _find_cases(codes, split_of, known, case_of, keys, of_case)
    return case_of, keys[:n_cases], of_case[:n_cases]


@kernel
def _find_cases(
    codes: Array, split_of: Array, known: Array, case_of: Array, keys: Array, splits: Array
) -> int:
    """Number the distinct pairs of key and split, and list them. `known` starts as zeros."""
    n_cases = 0
    for row in range(len(codes)):
        if row + LOOK_AHEAD < len(codes):
            prefetch(known, codes[row + LOOK_AHEAD] * known.shape[1])
        key, split = codes[row], split_of[row]
        keys[at(n_cases)], splits[at(n_cases)] = key, split
        # Whether a case is new is hard to predict, so this loop does not branch on it.
        seen = known[at(key), at(split)]
        n_cases += seen == 0
        known[at(key), at(split)] = number = n_cases if seen == 0 else seen
        case_of[row] = number - 1
    return n_cases


@kernel
def _copy_features(features: Array, case_of: Array, out: Array) -> None:
    """`out[:] = features[case_of].T`, in runs of rows whose cases stay in cache."""
    for start in range(0, len(case_of), _RUN):
        cases = case_of[start : start + _RUN]
        for column in range(features.shape[1]):
            target = out[column, start : start + _RUN]
            for i in range(len(cases)):
                target[i] = features[at(cases[i]), column]
