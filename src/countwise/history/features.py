"""The output columns, and how they are worked out from what the indexes give.

Training rows, batches and single events all come through here. For a window with the class counts n
and their total N, the prior p and the coefficient c:

    rate = (n + c * p) / (N + c)
    log_odds = ln(rate / (1 - rate))
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from countwise.columns.key_sets import KeySet, key_set_name
from countwise.core.arrays import Array
from countwise.core.messages import Message, Setting, listing
from countwise.definitions import log_odds
from countwise.definitions.log_odds import class_name
from countwise.definitions.windows import ALL
from countwise.history.aggregates import AGGREGATES
from countwise.history.aggregates.base import Statistic
from countwise.history.aggregates.superseded import combiner
from countwise.history.index import SUPERSEDED_OF, Index, Stream
from countwise.history.schema import Recipe, Schema, requests_of
from countwise.history.sliding import SlidingWindows
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at, step

_WORDS = {feature: word for kind in AGGREGATES for feature, word in kind.features.items()}
# What the parameter `features` may ask for. Distinct counts have a parameter of their own.
FEATURES = (*(f for f in _WORDS if f != "distinct"), "ratio", "counts", "log_odds", "rate")
DEFAULT_FEATURES = ("total", "mean", "ratio", "counts", "log_odds", "since")
UNSEEN_CLASS = 0.5  # the labels that the prior credits to a class without any

Readable = Mapping[Stream, Index | SlidingWindows]


class _Formula(IntEnum):
    RATIO = 0
    LOG_ODDS = 1
    RATE = 2
    TARGET_MEAN = 3
    LAST_CLASS = 4
    CATEGORY_MEAN = 5
    TOTAL = 6
    BACKOFF = 7
    LOG_COUNTS = 8


class Span(NamedTuple):
    """A window or a half-life."""

    name: str
    position: int  # as in a Statistic


class Feature(NamedTuple):
    """One column for each key."""

    stem: str
    span: Span | None
    row: int  # of an Evaluator's numbers
    reads: str | None = None  # the column of values that it is about

    @property
    def ending(self) -> str:
        return self.stem if self.span is None else f"{self.stem}_{self.span.name}"


class Source(NamedTuple):
    """One query for each row: the value of `columns`, looked up in the history of a key set."""

    name: str
    columns: KeySet
    key_set: int
    features: list[Feature]
    is_category: bool = False  # then a missing key is an unseen one, and no feature is NaN


class Layout:
    """The output columns. It holds for as long as the parameters and the classes do.

    An Evaluator's numbers have, in this order, rows for the query's own values, for its prior, for
    the statistics of events, for those of labels (a row for each class), and for each formula.
    """

    def __init__(self, schema: Schema, recipe: Recipe, classes: list[Any] | None) -> None:
        if classes is not None and len(classes) == 1:
            raise ValueError(
                Message(
                    f"Only 1 class has been counted ({listing(classes)}), and features need two. "
                    "Count more rows, or declare them all with ",
                    Setting("classes"),
                    ".",
                )
            )
        self.schema, self.recipe, self.classes = schema, recipe, classes
        self.spans, self.n_slots = spans_of(schema, recipe), 1 if classes is None else len(classes)
        requests = requests_of(schema, recipe, classes, None)
        rows = {stream: Index(stream, request).rows for stream, request in requests.items()}
        self._of_events, self._of_labels = rows[Stream.EVENTS], rows.get(Stream.LABELS, {})
        self.own_columns = schema.values if "ratio" in recipe.features and self.spans else ()
        is_smoothed = bool(recipe.features & {"log_odds", "rate"} and self.spans)
        self._n_free = 1 if self.n_slots == 2 else self.n_slots  # the second of two adds nothing
        self.n_priors = self._n_free * (is_smoothed or bool(recipe.categories.key_sets))
        self.first_prior = len(self.own_columns)
        self.first_event = self.first_prior + self.n_priors
        self.first_label = self.first_event + len(self._of_events)
        self.first_formula = self.first_label + len(self._of_labels) * self.n_slots
        self._formulas: list[tuple[int, ...]] = []
        features = [feature for span in self.spans for feature in self._in_span(span)]
        features += self._without_span()
        n_own, of_categories = len(self._formulas), list(self._of_categories())
        self.program = np.array(self._formulas, np.int64).reshape(-1, 4)
        self.coefficients = np.full(len(self.program), recipe.categories.coefficient)
        self.coefficients[:n_own] = recipe.coefficient
        self.n_numbers = self.first_formula + len(self.program) + 1  # the last is spare
        self.reads_labels = any(
            f.row >= self.first_label and not f.reads for f in features + of_categories
        )
        self.sources = [
            Source(
                key_set_name(columns), columns, schema.key_sets.index(columns), of_categories, True
            )
            for columns in recipe.categories.key_sets
        ]
        self.sources += self._sources(features)
        self.names = [f"{s.name}_{f.ending}" for s in self.sources for f in s.features]
        if not self.names:
            raise ValueError(
                f"The features {listing(sorted(recipe.features))} give no column here: they need a "
                "window, and values or labels."
            )

    @cached_property
    def value_columns(self) -> list[str]:
        """The values and distinct columns of earlier events that some feature reads."""
        read = (feature.reads for source in self.sources for feature in source.features)
        return [name for name in dict.fromkeys(read) if name is not None]

    def _sources(self, features: list[Feature]) -> Iterator[Source]:
        key_sets = self.schema.key_sets
        named = [(key_set_name(key_set), key_set, key_set) for key_set in self.recipe.key_sets]
        named += [(f"{column}_As_{key}", (column,), (key,)) for column, key in self.recipe.lookups]
        for name, columns, key_set in named:
            own = {f"{column}_{_WORDS['distinct']}" for column in key_set}
            wanted = [feature for feature in features if feature.stem not in own]
            yield Source(name, columns, key_sets.index(key_set), wanted)

    def _in_span(self, span: Span) -> Iterator[Feature]:
        wanted = self.recipe.features
        yield from self._of_aggregates(None, span)
        for column, name in enumerate((*self.schema.values, *self.schema.distinct)):
            yield from self._of_aggregates(column, span)
            if column < len(self.own_columns):
                mean = self.first_event + self._of_events[Statistic("mean", column, span.position)]
                yield Feature(f"{name}_Ratio", span, self._add(_Formula.RATIO, column, mean), name)
        if Statistic("total", None, span.position) not in self._of_labels:
            return
        counts = self._label_row("total", None, span.position)
        if self.classes is None:  # the smoothed mean stands in for the log-odds and the rate
            yield from [Feature("Count", span, counts)] * ("counts" in wanted)
            if wanted & {"log_odds", "rate"}:
                sums = self._label_row("sum", 0, span.position)
                seen = self._label_row("total", None, min(span.position, len(self.recipe.finite)))
                yield Feature("Mean", span, self._add(_Formula.TARGET_MEAN, counts, sums, seen))
            return
        for slot in range(self.n_slots * ("counts" in wanted)):
            yield Feature(f"{class_name(slot)}_Count", span, counts + slot)
        for formula, word in ((_Formula.LOG_ODDS, "LogOdds"), (_Formula.RATE, "Rate")):
            for slot in range(self._n_free * (formula.name.lower() in wanted)):
                yield Feature(f"{class_name(slot)}_{word}", span, self._add(formula, counts, slot))

    def _without_span(self) -> Iterator[Feature]:
        wanted, has_ages = self.recipe.features, Statistic("since") in self._of_labels
        yield from self._of_aggregates(None, None)
        for slot in range(self.n_slots * (has_ages and "since" in wanted)):
            stem = "Label" if self.classes is None else class_name(slot)
            yield Feature(f"{stem}_SinceLast", None, self._label_row("since") + slot)
        for column in range(len(self.schema.values)):
            yield from self._of_aggregates(column, None)
        if has_ages and "last" in wanted and self.classes is None:
            yield Feature("Label_Last", None, self._label_row("last", 0))
        elif has_ages and "last" in wanted:
            yield Feature(
                "Label_Last", None, self._add(_Formula.LAST_CLASS, self._label_row("since"))
            )

    def _of_categories(self) -> Iterator[Feature]:
        categories, all_time = self.recipe.categories, len(self.recipe.finite)
        if not categories.key_sets:
            return
        if self.classes == []:
            raise ValueError(
                Message("Categories need labels. Add some, or declare ", Setting("classes"), ".")
            )
        counts = self._label_row("total", None, all_time)
        columns = log_odds.layout(categories.features, self.classes)
        for kind, group in groupby(columns, attrgetter("kind")):
            for slot, (_, ending) in enumerate(group):
                if kind == "counts":
                    row = counts + slot
                elif kind == "log_odds" and self.classes is None:
                    row = self._add(
                        _Formula.CATEGORY_MEAN, counts, self._label_row("sum", 0, all_time)
                    )
                else:
                    row = self._add(_Formula[kind.upper()], counts, slot)
                yield Feature(ending, None, row)

    def _of_aggregates(self, column: int | None, span: Span | None) -> Iterator[Feature]:
        name = None if column is None else (*self.schema.values, *self.schema.distinct)[column]
        for feature, word in _WORDS.items():
            row = self._of_events.get(Statistic(feature, column, span and span.position))
            if row is not None and (feature in self.recipe.features or feature == "distinct"):
                yield Feature(
                    f"{name}_{word}" if name else word, span, self.first_event + row, name
                )

    def _label_row(self, feature: str, column: int | None = None, span: int | None = None) -> int:
        return self.first_label + self._of_labels[Statistic(feature, column, span)] * self.n_slots

    def _add(self, formula: _Formula, first: int, second: int = 0, third: int = 0) -> int:
        self._formulas.append((formula, first, second, third))
        return self.first_formula + len(self._formulas) - 1


def spans_of(schema: Schema, recipe: Recipe) -> list[Span]:
    finite = recipe.finite
    spans = [
        Span(ALL, len(finite)) if window is None else Span(window.name, finite.index(window))
        for window in recipe.windows
    ]
    half_lives = enumerate(schema.half_lives, len(finite) + 1)
    return spans + [Span(f"HalfLife{length.name}", position) for position, length in half_lives]


class Evaluator:
    """The work space for some queries. Fill `series`, `times`, `own` and `priors` for `calls`."""

    def __init__(self, layout: Layout, indexes: Readable, size: int, dtype: DTypeLike) -> None:
        self.series, self.numbers = np.empty(size, np.int64), np.empty((layout.n_numbers, size))
        self.times = np.empty(size, dtype)
        self.own = self.numbers[: layout.first_prior]
        self.priors = self.numbers[layout.first_prior : layout.first_event]
        of_events = self.numbers[layout.first_event : layout.first_label]
        self.calls = indexes[Stream.EVENTS].readers(self.series, self.times, of_events)
        if layout.reads_labels:
            of_labels = self.numbers[layout.first_label : layout.first_formula]
            of_labels = of_labels.reshape(-1, layout.n_slots * size)
            self.calls += _label_readers(indexes, Stream.LABELS, self.series, self.times, of_labels)
        shape = layout.n_slots, layout.first_prior, layout.first_formula
        self.calls.append(_apply(layout.program, *shape, layout.coefficients, self.numbers))


def prior_readers(
    layout: Layout, layers: Sequence[Readable], times: Array, out: Array
) -> list[Call]:
    """The calls that write the priors at these times, from the labels in all layers together.

    If `out` is several times as wide as there are times, they are repeated.
    """
    if not layout.n_priors:
        return []
    rows, series = layers[0][Stream.PRIOR].rows, np.zeros(len(times), np.int64)
    totals, calls = np.empty((len(layers), len(rows), layout.n_slots * len(times))), []
    for indexes, own in zip(layers, totals, strict=True):
        calls += _label_readers(indexes, Stream.PRIOR, series, times, own)
    calls += [combiner(rows, rows, totals[0], own) for own in totals[1:]]
    by_class = totals[0].reshape(-1, len(times))[: 2 if layout.classes is None else None]
    return [*calls, prior_writer(by_class, layout.classes is None, out)]


def _label_readers(
    indexes: Readable, stream: Stream, series: Array, times: Array, out: Array
) -> list[Call]:
    final, superseded = indexes[stream], indexes.get(SUPERSEDED_OF[stream])
    calls = final.readers(series, times, out)
    if isinstance(superseded, Index) and not superseded.is_empty:
        added = np.empty((len(superseded.rows), out.shape[1]))
        calls += superseded.readers(series, times, added)
        calls.append(combiner(final.rows, superseded.rows, out, added))
    return calls


@bindable
def prior_writer(totals: Array, is_numeric: bool, out: Array) -> None:
    """Each class's share from a row of counts for each, or the mean from a count and a sum."""
    n = totals.shape[1]
    for slot in range(len(out)):
        shares = out[slot]
        if is_numeric:
            for q in range(n):
                shares[q] = totals[1, q] / totals[0, q] if totals[0, q] else np.nan
        else:
            for q in range(n):
                shares[q] = 0.0
            for other in range(len(totals)):
                for q in range(n):
                    shares[q] += max(totals[other, q], UNSEEN_CLASS)
            for q in range(n):
                shares[q] = max(totals[slot, q], UNSEEN_CLASS) / shares[q]
        for q in range(n, len(shares)):
            shares[at(q)] = shares[at(q - n)]


@bindable
def _apply(
    program: Array, n_slots: int, first_prior: int, first: int, coefficients: Array, numbers: Array
) -> None:
    """Write a row of `numbers` for each formula and its three arguments. The last row is spare."""
    known, known_of = numbers[-1], -1
    for i in range(len(program)):
        formula, a, b, c = program[i, 0], program[i, 1], program[i, 2], program[i, 3]
        out, coefficient = numbers[first + i], coefficients[i]
        if formula == _Formula.RATIO:
            _ratios(numbers[a], numbers[b], out)
        elif formula == _Formula.TARGET_MEAN or formula == _Formula.CATEGORY_MEAN:
            _means(numbers[a], numbers[b], numbers[first_prior], coefficient, out)
            for q in range(len(out) if formula == _Formula.TARGET_MEAN else 0):
                out[q] = out[q] if numbers[c, q] else np.nan
        elif formula == _Formula.TOTAL or formula == _Formula.BACKOFF:
            _add_rows(numbers[a : a + n_slots], out)
            for q in range(len(out) if formula == _Formula.BACKOFF else 0):
                out[q] = out[q] == 0
        elif formula == _Formula.LOG_COUNTS:
            for q in range(len(out)):
                out[q] = math.log1p(numbers[a + b, q])
        elif formula == _Formula.LAST_CLASS:
            _youngest(numbers[a : a + n_slots], out)
        else:
            if a != known_of:
                _add_rows(numbers[a : a + n_slots], known)
            known_of, priors = a, numbers[first_prior + b]
            _shares(numbers[a + b], known, priors, coefficient, formula == _Formula.LOG_ODDS, out)


@step
def _ratios(values: Array, means: Array, out: Array) -> None:
    for q in range(len(out)):
        ratio = values[q] / means[q]
        out[q] = ratio if abs(ratio) < np.inf else np.nan


@step
def _means(counts: Array, sums: Array, priors: Array, coefficient: float, out: Array) -> None:
    """Until there is a label, the prior is 0."""
    for q in range(len(out)):
        prior = priors[q] if priors[q] == priors[q] else 0.0
        out[q] = (sums[q] + coefficient * prior) / (counts[q] + coefficient)


@step
def _youngest(ages: Array, out: Array) -> None:
    """The class with the least age, or the last of those."""
    for q in range(len(out)):
        out[q], least = np.nan, np.inf
        for slot in range(len(ages)):
            if ages[slot, q] <= least:
                out[q], least = slot, ages[slot, q]


@step
def _add_rows(rows: Array, out: Array) -> None:
    for q in range(len(out)):
        out[q] = rows[0, q]
    for row in range(1, len(rows)):
        for q in range(len(out)):
            out[q] += rows[row, q]


@step
def _shares(
    counts: Array, known: Array, priors: Array, coefficient: float, as_odds: bool, out: Array
) -> None:
    for q in range(len(out)):
        others = (known[q] - counts[q]) + coefficient * (1 - priors[q])
        out[q] = (counts[q] + coefficient * priors[q]) / (
            others if as_odds else known[q] + coefficient
        )
    if as_odds:
        for q in range(len(out)):
            out[q] = math.log(out[q])
