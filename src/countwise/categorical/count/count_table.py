"""The count table: raw statistics for every column and cross, and nothing derived from them.

Counts have the axes cell, layer and statistic. A fitted featurizer has one layer; while training
rows are being described there is one for each fold.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from countwise.categorical.count.index import new_index
from countwise.columns.codes import Encoded
from countwise.columns.labels import (
    Outcomes,
    Target,
    count_row,
    positions,
    sorted_classes,
    statistics_per_cell,
)
from countwise.columns.sources import Rows, Source
from countwise.core.arrays import Array, with_room
from countwise.core.modelfile import MAX_COUNT, State, require, stored
from countwise.core.rules import integer
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.kernels.strings import Spans
from countwise.kernels.threads import map_threads

Sketch = tuple[int, int] | None  # depth and bits; None for an exact table
LOOK_AHEAD = 32  # how many rows early a kernel asks for the memory that a row will need
SKETCH_DEPTH, SKETCH_BITS = integer(1, 16), integer(1, 26)


class Counts:
    """The statistics of one column or cross."""

    def __init__(self, sketch: Sketch, n_layers: int, n_stats: int) -> None:
        self.index = new_index(sketch)
        self._stats = np.zeros((0, n_layers, n_stats))

    @property
    def stats(self) -> Array:
        return self._stats[: len(self.index)]

    @stats.setter
    def stats(self, stats: Array) -> None:
        self._stats = np.ascontiguousarray(stats)

    def cells_in_use(self) -> Array:
        return np.flatnonzero(self.stats.any(axis=(1, 2)))

    def cells_in_order(self) -> Array:
        """The cells in use, in an order that depends on their keys alone."""
        return self.index.in_order(self.cells_in_use())

    def add_rows(self, column: Encoded, outcomes: Outcomes, layers: Array) -> None:
        """Count each row into its layer. A row whose layer is negative is left out."""
        cells = self.index.add(column.keys)
        self._stats = with_room(self._stats, len(self.index))
        _count_rows(cells, column.codes, layers, outcomes, self._stats)

    def collapsed(self, layers: Array) -> "Counts":
        summed = copy.copy(self)
        summed.stats = np.einsum("cls,l->cs", self.stats, layers.astype(float))[:, None]
        return summed

    def add_keys(self, keys: Spans, stats: Array) -> None:
        for cells in self.index.add(keys).T:
            self.add_cells(cells, stats)

    def add_cells(self, cells: Array, stats: Array) -> None:
        self._stats = with_room(self._stats, len(self.index))
        _add_cells(np.array(cells, np.int32), np.array(stats, order="C"), self._stats)


class CountTable:
    def __init__(
        self,
        sources: Sequence[Source],
        classes: list[Any] | None,
        sketch: Sketch,
        n_layers: int = 1,
    ) -> None:
        n_stats = statistics_per_cell(classes)
        self.classes = classes
        self.sketch = sketch
        self.totals = np.zeros((n_layers, n_stats))  # of all rows
        self.counts = {source: Counts(sketch, n_layers, n_stats) for source in sources}

    @property
    def sources(self) -> list[Source]:
        return list(self.counts)

    def __reduce__(self) -> tuple[Any, ...]:
        return CountTable.decode, (self.encode(in_order=False), self.sketch, len(self.totals))

    def add_rows(self, rows: Rows, target: Target, layers: Array | None = None) -> None:
        self.admit(target.classes)
        outcomes = target.among(self.classes)
        zeros = np.zeros(rows.size, np.int32)
        layer_of = zeros if layers is None else layers
        _count_rows(np.zeros((1, 1), np.int32), zeros, layer_of, outcomes, self.totals[None])
        rows.for_each(
            self.sources,
            lambda source: self.counts[source].add_rows(rows[source], outcomes, layer_of),
        )

    def add(self, other: "CountTable", weight: float = 1.0) -> None:
        """Add `weight` times another table of the same sources."""
        self.admit(other.classes)
        self.totals += weight * _widened(other.totals, other.classes, self.classes)
        for source, counts in self.counts.items():
            theirs = other.counts[source]
            cells = counts.index.admit(theirs.index.names(np.arange(len(theirs.index))))
            counts.add_cells(cells, weight * _widened(theirs.stats, other.classes, self.classes))

    def check_scale(self, factor: float) -> None:
        if factor > 1 and max(np.abs(self.totals).max(), 1) * factor > MAX_COUNT / 2:
            raise ValueError(f"Scaling by {factor} would make the counts too large.")

    def scale(self, factor: float) -> None:
        if factor != 1:
            self.totals *= factor
            for counts in self.counts.values():
                counts.stats = counts.stats * factor

    def admit(self, labels: list[Any] | None) -> None:
        """Make room for the classes among these that are new."""
        if labels is None or self.classes is None:
            return
        classes = sorted_classes([*self.classes, *labels])
        if len(classes) > len(self.classes):
            self.totals = _widened(self.totals, self.classes, classes)
            for counts in self.counts.values():
                counts.stats = _widened(counts.stats, self.classes, classes)
            self.classes = classes

    def collapsed(self, layers: Array, n_threads: int = 1) -> "CountTable":
        """A table of one layer, the sum of those that this mask picks. The two share their keys."""
        flat = CountTable([], self.classes, self.sketch)
        flat.totals = self.totals[layers].sum(axis=0, keepdims=True)
        summed = map_threads(lambda c: c.collapsed(layers), self.counts.values(), n_threads)
        flat.counts = dict(zip(self.counts, summed, strict=True))
        return flat

    def copy(self) -> "CountTable":
        twin = CountTable(self.sources, self.classes, self.sketch, len(self.totals))
        twin.add(self)
        return twin

    def encode(self, in_order: bool = True) -> State:
        encoded = []
        for source, counts in self.counts.items():
            cells = counts.cells_in_order() if in_order else counts.cells_in_use()
            index = counts.index.encode(cells)
            encoded.append({"columns": list(source), "index": index, "stats": counts.stats[cells]})
        return {"classes": self.classes, "totals": self.totals, "sources": encoded}

    @classmethod
    def decode(cls, state: State, sketch: Sketch, n_layers: int = 1) -> "CountTable":
        classes = state["classes"]
        require(
            classes is None or classes == sorted_classes(classes), "its classes are in disorder"
        )
        sources = [tuple(entry["columns"]) for entry in state["sources"]]
        require(sources and all(sources), "a table has no column")
        require(len(set(sources)) == len(sources), "a column occurs twice")
        table = cls(sources, classes, sketch, n_layers)
        shape = table.totals.shape
        table.totals = table.checked(stored(state, "totals", "f8", *shape))
        for counts, entry in zip(table.counts.values(), state["sources"], strict=True):
            counts.index.restore(entry["index"])
            counts.stats = table.checked(stored(entry, "stats", "f8", len(counts.index), *shape))
        return table

    def checked(self, stats: Array) -> Array:
        lowest = np.zeros(stats.shape[-1])
        if self.classes is None:
            lowest[1] = -MAX_COUNT  # the sum of a numeric target
        require(((stats >= lowest) & (stats <= MAX_COUNT)).all(), "a count is impossible")
        return stats


def _widened(stats: Array, classes: list[Any] | None, wanted: list[Any] | None) -> Array:
    """Statistics of some classes, laid out for a list that contains them all."""
    if classes is None or wanted is None or classes == wanted:
        return stats
    wide = np.zeros((*stats.shape[:-1], len(wanted) + 1))
    wide[..., [*positions(classes, wanted), -1]] = stats
    return wide


@kernel
def _count_rows(
    cells: Array, codes: Array, layers: Array, outcomes: Outcomes, stats: Array
) -> None:
    _, n_layers, n_stats = stats.shape
    for depth in range(cells.shape[1]):
        for row in range(len(codes)):
            ahead = row + LOOK_AHEAD
            if ahead < len(codes):
                cell = cells[at(codes[ahead]), depth]
                prefetch(stats, (cell * n_layers + layers[ahead]) * n_stats)
            if layers[row] >= 0:
                cell = cells[at(codes[row]), depth]
                count_row(stats[at(cell), at(layers[row])], outcomes, row)


@kernel
def _add_cells(cells: Array, added: Array, stats: Array) -> None:
    for i in range(len(cells)):
        for layer in range(stats.shape[1]):
            for statistic in range(stats.shape[2]):
                stats[cells[i], layer, statistic] += added[i, layer, statistic]
