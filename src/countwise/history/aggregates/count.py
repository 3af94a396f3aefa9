"""The number of entries in a window, which is the distance between its edges."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from countwise.core.arrays import Array
from countwise.history.aggregates.base import Aggregate, Queries, Request, Statistic, Totals
from countwise.history.series import NOW, SEEDS, Entries, SeriesBuffer
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at


class Count(Aggregate):
    features: ClassVar = {"total": "Total"}

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.statistics = [Statistic("total", None, span) for span in request.window_spans]
        self.looks_back, self._compacted = request.all_time, np.zeros(1, np.int64)

    @classmethod
    def needed(cls, request: Request) -> Iterator[Aggregate]:
        if "total" in request.features:
            yield cls(request)

    def start_from(self, totals: Totals) -> None:
        self._compacted = totals["count"]

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        return [_read(self._compacted, queries.edges, out)]

    def totals(self, entries: Entries) -> Totals:
        return {"count": np.ones(entries.size, np.int64)}


@bindable
def _read(compacted: Array, edges: Array, out: Array) -> None:
    ends, seeds = edges[NOW], edges[SEEDS]
    for span in range(len(out)):
        starts, counts = edges[span], out[span]
        for q in range(len(counts)):
            counts[q] = ends[q] - starts[q]
        if span == len(edges) - 3:
            for q in range(len(counts)):
                counts[q] += compacted[at(seeds[q])]
