"""Features for one row at a time, with as little work around the look-ups as possible."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from countwise.categorical.count.index import ExactIndex
from countwise.categorical.derive.describer import CountDescriber
from countwise.categorical.derive.log_odds import NO_NOISE, Views
from countwise.columns.sources import Source
from countwise.core.arrays import Array
from countwise.core.names import unknown_column
from countwise.definitions.bins import Binner
from countwise.definitions.keys import SEPARATOR, key_of, stripped_key
from countwise.definitions.log_odds import inherited_priors
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import Spans

_FIRST = np.zeros(1, np.int32)


class Server:
    """Runs the formula once for the whole row, with each column and cross as a view of its own."""

    def __init__(self, describer: CountDescriber) -> None:
        self.describer, table = describer, describer.table
        self._inputs, self._strip = table.keying.inputs, table.keying.strip
        self._bins = {name: Binner(name, edges) for name, edges in table.keying.bins.items()}
        self._values = table.values
        self._tables = [(source, c.index, c.stats[:, 0]) for source, c in table.counts.items()]
        self._shape = (len(self._tables), table.totals.shape[1])
        self._views = Views(*map(np.concatenate, zip(*describer.views.values(), strict=True)))
        self._view_of = np.arange(len(self._tables), dtype=np.int32)
        place = list(table.counts).index
        lineages = sorted(describer.ancestors.items(), key=lambda item: len(item[1]))
        self._parents = [(place(child), place(ancestors[-1])) for child, ancestors in lineages]

    def describe(self, row: Mapping[Any, Any]) -> Array:
        keys = self._keys(row)
        evidence = np.zeros(self._shape)
        for i, (source, index, stats) in enumerate(self._tables):
            key = keys[source[0]] if len(source) == 1 else SEPARATOR.join([keys[c] for c in source])
            if not isinstance(index, ExactIndex):
                evidence[i] = self._estimate(source, index.find(Spans.from_bytes([key])))
            elif (cell := index.table.find_one(key)) != ABSENT:
                evidence[i] = stats[cell]
        views = self._inherited(evidence) if self._parents else self._views
        features = self.describer.apply(evidence, self._view_of, NO_NOISE, views)
        return features.ravel().astype(self.describer.recipe.dtype, copy=False)

    def _inherited(self, evidence: Array) -> Views:
        priors, coefficients = self._views.priors.copy(), self._views.coefficients
        for child, parent in self._parents:
            priors[child] = inherited_priors(
                evidence[parent, None],
                priors[parent],
                coefficients[parent],
                self.describer.is_numeric,
            )
        return self._views._replace(priors=priors)

    def _estimate(self, source: Source, cells: Array) -> Array:
        return self.describer.evidence(source, cells, _FIRST, _FIRST)

    def _keys(self, row: Mapping[Any, Any]) -> dict[str, bytes]:
        if not hasattr(row, "keys"):
            raise TypeError(f"transform_one takes a dict of column: value; got {row!r:.60}.")
        if not self._inputs.named:
            row = {self._inputs.name_of(column): value for column, value in dict(row).items()}
        keys = {}
        for name, counted in self._values.items():
            try:
                value = row[name]
            except KeyError:
                raise ValueError(unknown_column(name, list(row.keys()))) from None
            if name in self._bins:
                keys[name] = self._bins[name].key_of(value)
                continue
            key = stripped_key(key_of(value)) if self._strip else key_of(value)
            keeps_spelling = type(value) is str and key[4:5] != b"-"  # unless it is a time
            keys[name] = key if keeps_spelling else counted.key_for(value, key)
        return keys
