"""Filling the feature matrix: for new rows, for the rows of a fold, and for rows in time order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from countwise.categorical.count.count_table import CountTable
from countwise.categorical.count.counts import LOOK_AHEAD
from countwise.categorical.derive.evidence import (
    factors_of,
    gather_evidence,
    gather_own_cells,
    pools_of,
    replay,
)
from countwise.categorical.derive.likeness import eras_of, likenesses, likenesses_before
from countwise.categorical.derive.log_odds import NO_NOISE, Formula, Views, apply_formula
from countwise.categorical.derive.parents import inherited, lineages
from countwise.categorical.read.folds import Timeline
from countwise.columns.labels import Outcomes
from countwise.columns.sources import Rows, Source
from countwise.core.arrays import Array
from countwise.core.messages import Message, Setting
from countwise.core.names import listing
from countwise.definitions.log_odds import FEATURES, layout, priors_of
from countwise.definitions.smoothing import beyond, coefficients
from countwise.kernels.hashing import mixed
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel

_ONE_VIEW = np.ones((1, 1), bool)
_Found = tuple[Source, Array, Array]  # the cells of each key, and the key of each row
_RUN = 512
_BLOCK_VALUES = 2**15  # statistics worked on at a time, so that they stay in cache


class Training(NamedTuple):
    """What sets training rows apart from new ones."""

    view_of: Array  # each row's fold
    own: Array  # whether the row is itself among the counted rows that `total` must leave out
    noise: Array  # a random word for each row, or NO_NOISE


class Recipe(NamedTuple):
    """The parameters that turn counts into features."""

    features: Sequence[str]
    prior: Any
    prior_coefficient: float | str
    garbage_bin_threshold: float
    noise_scale: float
    parents: Mapping[Any, Any] | None
    dtype: DTypeLike = np.float64  # of the output; all arithmetic is in float64

    def formula(self, classes: list[Any] | None) -> Formula:
        if classes is not None and len(classes) < 2:
            raise ValueError(
                Message(
                    f"Only {len(classes)} class has been counted ({listing(classes)}), and "
                    "features need two. Count more rows, or declare them all with ",
                    Setting("classes"),
                    ".",
                )
            )
        kinds = [feature.kind for feature in layout(self.features, classes)]
        starts = (kinds.index(kind) if kind in kinds else -1 for kind in FEATURES)
        numbers = self.garbage_bin_threshold, self.noise_scale
        return Formula(len(classes or ()), *map(float, numbers), *starts)  # type: ignore[arg-type]


class CountDescriber:
    """Features from one table under one recipe. It changes nothing, so threads may share it.

    View v sees the layers `visible[v]`, and the layers in `whole` hold every row once.
    """

    def __init__(
        self,
        table: CountTable,
        recipe: Recipe,
        visible: Array = _ONE_VIEW,
        whole: Array = _ONE_VIEW[0],
    ) -> None:
        self.table, self.recipe, self.formula = table, recipe, recipe.formula(table.classes)
        self.width = len(layout(recipe.features, table.classes))
        self._visible, self._whole = visible, whole
        self._factors = factors_of(visible, whole)
        totals = np.stack([table.totals[layers].sum(axis=0) for layers in visible])
        if len(visible) > 1 and not totals[:, -1].all():
            raise ValueError(
                "The rows all fall in one fold, which leaves them no rows to learn from. If a "
                "group or id column picks the folds, use one with more values."
            )
        priors = priors_of(totals, recipe.prior, table.classes)
        all_rows, rows = table.totals[whole, -1].sum(), totals[:, -1]
        scales = np.divide(all_rows, rows, out=np.ones(len(rows)), where=rows > 0)
        self.is_numeric, self.ancestors = (
            table.classes is None,
            lineages(recipe.parents, table.keying),
        )

        @cache
        def likeness(source: Source) -> Array:
            return likenesses(table.counts[source].stats, visible, totals, self.is_numeric)

        self.views = {
            source: Views(
                priors, self._pools(source), scales, self._coefficients(source, likeness, totals)
            )
            for source in table.counts
        }

    def _has_pool(self, source: Source) -> bool:
        """A rare value with a parent backs off to that instead."""
        is_listed = self.table.sketch is None
        return self.formula.threshold > 0 and is_listed and source not in self.ancestors

    def _coefficients(
        self, source: Source, likeness: Callable[[Source], Array], totals: Array
    ) -> Array:
        """The coefficient of each of the views with these totals."""
        if not isinstance(self.recipe.prior_coefficient, str):
            return np.full(len(totals), float(self.recipe.prior_coefficient))
        own = likeness(source)
        if source in self.ancestors:
            own = beyond(own, likeness(self.ancestors[source][-1]))
        return coefficients(own, totals, self.is_numeric)

    def _pools(self, source: Source) -> Array:
        stats = self.table.counts[source].stats
        if self._has_pool(source):
            return pools_of(stats, self._visible, self.formula)
        return np.zeros((len(self._visible), stats.shape[2]))

    def describe(self, rows: Rows, training: Training | None = None) -> Array:
        if training is None:
            training = Training(np.zeros(rows.size, np.int32), np.zeros(rows.size, bool), NO_NOISE)
        alike = not len(training.noise) and (training.own.all() or not training.own.any())

        def fill(number: int, source: Source, out: Array) -> None:
            _, cells, codes = self._found(source, rows)
            ancestors = [self._found(ancestor, rows) for ancestor in self.ancestors.get(source, ())]
            if alike and 2 * len(cells) < rows.size and not ancestors:
                self._fill_by_case(source, cells, codes, training, out)
                return
            noisy = training._replace(noise=_noise_for(training.noise, number))
            for block, features in self._blocks(source, cells, codes, noisy, ancestors):
                out[:, block] = features.T

        return self._matrix(rows, fill)

    def describe_in_order(
        self, rows: Rows, outcomes: Outcomes, timeline: Timeline, noise: Array
    ) -> Array:
        """Describe the rows that the table was counted from, each from its own past."""
        n_moments, n_stats = len(timeline.bounds) - 1, self.table.totals.shape[1]

        def past(cells: Array, codes: Array, n_cells: int, pools: Array) -> Array:
            running, evidence = np.zeros((n_cells, 1, n_stats)), np.empty((rows.size, n_stats))
            order, bounds, _ = timeline
            replay(
                order, bounds, cells, codes, outcomes, self.formula, self._whole,
                running, pools, evidence,
            )  # fmt: skip
            return evidence

        no_pools = np.zeros((0, n_stats))
        everything = past(np.zeros((1, 1), np.int32), np.zeros(rows.size, np.int32), 1, no_pools)
        totals = everything[timeline.order[timeline.bounds[:-1]]]
        priors = priors_of(totals, self.recipe.prior, self.table.classes)

        first_moments, era_of = eras_of(timeline)

        @cache
        def likeness(source: Source) -> Array:
            (_, cells, codes), order = self._found(source, rows), timeline.order
            return likenesses_before(
                timeline.bounds[first_moments], cells, codes[order], outcomes.take(order),
                totals[first_moments], self.is_numeric,
            )  # fmt: skip

        def known(source: Source) -> tuple[Views, Array]:
            _, cells, codes = self._found(source, rows)
            strengths = self._coefficients(source, likeness, totals[first_moments])[era_of]
            views = Views(priors, np.zeros((n_moments, n_stats)), np.ones(n_moments), strengths)
            pools = views.pools if self._has_pool(source) else no_pools
            return views, past(cells, codes, len(self.table.counts[source].index), pools)

        def fill(number: int, source: Source, out: Array) -> None:
            (views, evidence), view_of = known(source), timeline.moment_of
            if source in self.ancestors:
                ancestors = map(known, self.ancestors[source])
                views, view_of = inherited(views, view_of, ancestors, self.is_numeric)
            out[:] = self.apply(evidence, view_of, _noise_for(noise, number), views).T

        return self._matrix(rows, fill)

    def apply(self, evidence: Array, view_of: Array, noise: Array, views: Views) -> Array:
        features = np.empty((len(evidence), self.width))
        apply_formula(evidence, view_of, noise, views, self.formula, features)
        return features

    def evidence(self, source: Source, cells: Array, codes: Array, view_of: Array) -> Array:
        stats, numeric = self.table.counts[source].stats, self.table.classes is None
        evidence = np.empty((len(codes), stats.shape[2]))
        if cells.shape[1] == 1:
            gather_own_cells(stats, cells, codes, view_of, self._factors, evidence)
        else:
            gather_evidence(
                stats, cells, codes, view_of, self._visible, self._whole, numeric, evidence
            )
        return evidence

    def _found(self, source: Source, rows: Rows) -> _Found:
        codes, keys = rows[source]
        return source, self.table.counts[source].index.find(keys), codes

    def _matrix(self, rows: Rows, fill: Callable[[int, Source, Array], None]) -> Array:
        """The matrix is laid out by column, so that each thread writes memory of its own."""
        sources = self.table.keying.sources
        numbers = {source: i for i, source in enumerate(sources)}
        out = np.empty((len(sources), self.width, rows.size), self.recipe.dtype)
        rows.for_each(sources, lambda source: fill(numbers[source], source, out[numbers[source]]))
        return out.reshape(len(sources) * self.width, rows.size).T

    def _blocks(
        self,
        source: Source,
        cells: Array,
        codes: Array,
        training: Training,
        ancestors: Sequence[_Found] = (),
    ) -> Iterator[tuple[slice, Array]]:
        """The features of these rows, a few at a time."""
        size = _BLOCK_VALUES // self.table.totals.shape[1]
        for start in range(0, len(codes), size):
            block = slice(start, start + size)
            view_of, own, noise = (field[block] for field in training)
            evidence = self.evidence(source, cells, codes[block], view_of)
            evidence[:, -1] = np.maximum(evidence[:, -1] - own, 0)  # Spark may drop rare values
            views = self.views[source]
            if ancestors:
                known = [
                    (self.views[elder], self.evidence(elder, its_cells, its_codes[block], view_of))
                    for elder, its_cells, its_codes in ancestors
                ]
                views, view_of = inherited(views, view_of, known, self.is_numeric)
            yield block, self.apply(evidence, view_of, noise, views)

    def _fill_by_case(
        self, source: Source, cells: Array, codes: Array, training: Training, out: Array
    ) -> None:
        """Rows with the same key and view are one case. Work out each case once, and copy."""
        known = np.zeros((len(cells), len(self._visible)), np.int32)
        case_of, keys, views = np.empty((3, len(codes)), np.int32)
        n_cases = _find_cases(codes, training.view_of, known, case_of, keys, views)
        cases = Training(views[:n_cases], training.own[:n_cases], NO_NOISE)
        features = np.empty((n_cases, self.width), out.dtype)
        for block, of_block in self._blocks(source, cells, keys[:n_cases], cases):
            features[block] = of_block
        _copy_features(features, case_of, out)


def _noise_for(words: Array, source_number: int) -> Array:
    return mixed(words, source_number) if len(words) else words


@kernel
def _find_cases(
    codes: Array, view_of: Array, known: Array, case_of: Array, keys: Array, views: Array
) -> int:
    """Number the distinct pairs of key and view, and list them. `known` starts as zeros."""
    n_cases = 0
    for row in range(len(codes)):
        if row + LOOK_AHEAD < len(codes):
            prefetch(known, codes[row + LOOK_AHEAD] * known.shape[1])
        key, view = codes[row], view_of[row]
        keys[at(n_cases)], views[at(n_cases)] = key, view
        # Whether a case is new is hard to predict, so this loop does not branch on it.
        seen = known[at(key), at(view)]
        n_cases += seen == 0
        known[at(key), at(view)] = number = n_cases if seen == 0 else seen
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
