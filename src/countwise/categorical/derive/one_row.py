"""Features for one row at a time, with as little work around the look-ups as possible."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from countwise.categorical.count.index import ExactIndex
from countwise.categorical.derive.describer import Describer
from countwise.categorical.derive.log_odds import NO_NOISE, Views
from countwise.columns.codes import stripped_key
from countwise.columns.sources import Inputs, Source, columns_of
from countwise.core.arrays import Array
from countwise.core.names import unknown_column
from countwise.definitions.keys import SEPARATOR, key_of
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import Spans

_FIRST = np.zeros(1, np.int32)


class Server:
    """Runs the formula once for the whole row, with each column and cross as a view of its own."""

    def __init__(self, describer: Describer, inputs: Inputs, strip: bool) -> None:
        self.describer, self._inputs, self._strip = describer, inputs, strip
        table = describer.table
        self._columns = columns_of(table.sources)
        self._tables = [(source, c.index, c.stats[:, 0]) for source, c in table.counts.items()]
        self._shape = (len(self._tables), table.totals.shape[1])
        self._views = Views(*map(np.concatenate, zip(*describer.views.values(), strict=True)))
        self._view_of = np.arange(len(self._tables), dtype=np.int32)

    def describe(self, row: Mapping[Any, Any]) -> Array:
        keys = self._keys(row)
        evidence = np.zeros(self._shape)
        for i, (source, index, stats) in enumerate(self._tables):
            key = keys[source[0]] if len(source) == 1 else SEPARATOR.join([keys[c] for c in source])
            if not isinstance(index, ExactIndex):
                evidence[i] = self._estimate(source, index.find(Spans.from_bytes([key])))
            elif (cell := index.table.find_one(key)) != ABSENT:
                evidence[i] = stats[cell]
        return self.describer.apply(evidence, self._view_of, NO_NOISE, self._views).ravel()

    def _estimate(self, source: Source, cells: Array) -> Array:
        return self.describer.evidence(source, cells, _FIRST, _FIRST)

    def _keys(self, row: Mapping[Any, Any]) -> dict[str, bytes]:
        if not hasattr(row, "keys"):
            raise TypeError(f"transform_one takes a dict of column: value; got {row!r:.60}.")
        if not self._inputs.named:
            row = {self._inputs.name_of(column): value for column, value in dict(row).items()}
        try:
            keys = {column: key_of(row[column]) for column in self._columns}
        except KeyError as error:
            raise ValueError(unknown_column(error.args[0], list(row.keys()))) from None
        return {name: stripped_key(key) for name, key in keys.items()} if self._strip else keys
