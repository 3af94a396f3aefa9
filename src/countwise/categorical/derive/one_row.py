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
from countwise.definitions.keys import MISSING, SEPARATOR, key_of, stripped_key
from countwise.definitions.lists import keys_in, of_one_cell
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
        self._values, self._lists = table.values, table.keying.lists
        self._tables = [(source, c.index, c.stats[:, 0]) for source, c in table.counts.items()]
        self._shape = (len(self._tables), table.totals.shape[1])
        self._views = Views(*map(np.concatenate, zip(*describer.views.values(), strict=True)))
        self._view_of = np.arange(len(self._tables), dtype=np.int32)
        place = list(table.counts).index
        lineages = sorted(describer.ancestors.items(), key=lambda item: len(item[1]))
        self._parents = [(place(child), place(ancestors[-1])) for child, ancestors in lineages]

    def describe(self, row: Mapping[Any, Any]) -> Array:
        keys, lists = self._keys(row)
        evidence = np.zeros(self._shape)
        for i, (source, index, stats) in enumerate(self._tables):
            key = keys[source[0]] if len(source) == 1 else SEPARATOR.join([keys[c] for c in source])
            if not isinstance(index, ExactIndex):
                evidence[i] = self._estimate(source, index.find(Spans.from_bytes([key])))
            elif (cell := index.table.find_one(key)) != ABSENT:
                evidence[i] = stats[cell]
        views = self._inherited(evidence) if self._parents else self._views
        features = self.describer.apply(evidence, self._view_of, NO_NOISE, views)
        if lists:
            pairs = zip(self.describer.places, features, strict=True)
            features = np.concatenate(
                [self._of_list(s, lists[s[0]]) if s[0] in lists else row for s, row in pairs]
            )
        return features.ravel().astype(self.describer.recipe.dtype, copy=False)

    def _of_list(self, source: Source, keys: list[bytes]) -> Array:
        describer, view_of = self.describer, np.zeros(len(keys), np.int32)
        cells = describer.table.counts[source].index.find(Spans.from_bytes(keys))
        evidence = describer.evidence(source, cells, np.arange(len(keys), dtype=np.int32), view_of)
        features = describer.apply(evidence, view_of, NO_NOISE, describer.views[source])
        return of_one_cell(features, keys)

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

    def _keys(self, row: Mapping[Any, Any]) -> tuple[dict[str, bytes], dict[str, list[bytes]]]:
        """The key of each column, and for those of lists all their keys."""
        if not hasattr(row, "keys"):
            raise TypeError(f"transform_one takes a dict of column: value; got {row!r:.60}.")
        if not self._inputs.named:
            row = {self._inputs.name_of(column): value for column, value in dict(row).items()}
        keys, lists = {}, {}
        for name in self._values:
            try:
                value = row[name]
            except KeyError:
                raise ValueError(unknown_column(name, list(row.keys()))) from None
            if name in self._lists:
                keys[name], lists[name] = (
                    MISSING,
                    keys_in(name, value, self._lists[name], self._key),
                )
            else:
                keys[name] = self._key(name, value)
        return keys, lists

    def _key(self, name: str, value: Any) -> bytes:
        if name in self._bins:
            return self._bins[name].key_of(value)
        key = stripped_key(key_of(value)) if self._strip else key_of(value)
        keeps_spelling = type(value) is str and key[4:5] != b"-"  # unless it is a time
        return key if keeps_spelling else self._values[name].key_for(value, key)
