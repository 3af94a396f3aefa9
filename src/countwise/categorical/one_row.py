"""Features for one row at a time, with as little work around the look-ups as possible."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from countwise.categorical.formula import NO_NOISE, SplitParams
from countwise.categorical.transformer import CountTransformer
from countwise.columns.key_sets import KeySet
from countwise.core.arrays import Array
from countwise.definitions.lists import of_one_cell
from countwise.definitions.log_odds import inherited_priors
from countwise.definitions.row_keys import RowKeys, joined_key
from countwise.kernels.calls import Calls, bindable
from countwise.kernels.key_lookup import Storage, id_of
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import PADDING, Spans
from countwise.tables.index import ExactIndex
from countwise.tables.sums import DenseSums

_FIRST = np.zeros(1, np.int32)


class RowTransformer:
    """It runs the formula once for the whole row, with one set of parameters for each column."""

    def __init__(self, transformer: CountTransformer) -> None:
        self.transformer, table = transformer, transformer.table
        schema, self._inputs = table.key_schema, table.key_schema.inputs
        counted_key = {name: values.key_for for name, values in table.values.items()}
        self._row_keys = RowKeys(counted_key, schema.strip, schema.bins, schema.lists)
        self._key_sets, self._counts = list(table.counts), list(table.counts.values())
        self._is_plain = table.sketch is None and isinstance(table.overall, DenseSums)
        self._idle: list[_LookUp] = []  # a thread takes one, and puts it back
        self._by_split = SplitParams(
            *map(np.concatenate, zip(*transformer.by_split.values(), strict=True))
        )
        self._split_of = np.arange(len(self._counts), dtype=np.int32)
        place = list(table.counts).index
        lineages = sorted(transformer.ancestors.items(), key=lambda item: len(item[1]))
        self._parents = [(place(child), place(ancestors[-1])) for child, ancestors in lineages]

    def transform_batch(self, row: Mapping[Any, Any]) -> Array:
        if not hasattr(row, "keys"):
            raise TypeError(f"transform_one takes a dict of column: value; got {row!r:.60}.")
        if not self._inputs.named:
            row = {self._inputs.name_of(column): value for column, value in dict(row).items()}
        keys, lists = self._row_keys.read(row)
        joined = [joined_key(keys, key_set) for key_set in self._key_sets]
        stats = self._looked_up(joined) if self._is_plain else self._one_by_one(joined)
        by_split = self._inherited(stats) if self._parents else self._by_split
        features = self.transformer.apply(stats, self._split_of, NO_NOISE, by_split)
        if lists:
            pairs = zip(self.transformer.places, features, strict=True)
            features = np.concatenate(
                [self._of_list(s, lists[s[0]]) if s[0] in lists else row for s, row in pairs]
            )
        return features.ravel().astype(self.transformer.params.dtype, copy=False)

    def _of_list(self, key_set: KeySet, keys: list[bytes]) -> Array:
        transformer, split_of = self.transformer, np.zeros(len(keys), np.int32)
        cells = transformer.table.counts[key_set].index.find(Spans.from_bytes(keys))
        stats = transformer.statistics(
            key_set, cells, np.arange(len(keys), dtype=np.int32), split_of
        )
        features = transformer.apply(stats, split_of, NO_NOISE, transformer.by_split[key_set])
        return of_one_cell(features, keys)

    def _inherited(self, stats: Array) -> SplitParams:
        priors, coefficients = self._by_split.priors.copy(), self._by_split.coefficients
        for child, parent in self._parents:
            priors[child] = inherited_priors(
                stats[parent, None],
                priors[parent],
                coefficients[parent],
                self.transformer.is_numeric,
            )
        return self._by_split._replace(priors=priors)

    def _looked_up(self, keys: list[bytes]) -> Array:
        text = b"".join(keys)
        try:
            look_up = self._idle.pop()
        except IndexError:
            look_up = None
        if look_up is None or look_up.room < len(text):
            look_up = _LookUp(self._counts, 2 * len(text))
        stats = look_up(text, map(len, keys))
        self._idle.append(look_up)
        return stats

    def _one_by_one(self, keys: list[bytes]) -> Array:
        """For a sketch, or for many classes."""
        stats = np.zeros((len(keys), self.transformer.table.overall.shape[2]))
        for i, (key_set, counts) in enumerate(zip(self._key_sets, self._counts, strict=True)):
            if not isinstance(counts.index, ExactIndex):
                cells = counts.index.find(Spans.from_bytes([keys[i]]))
                stats[i] = self.transformer.statistics(key_set, cells, _FIRST, _FIRST)
            elif (cell := counts.index.table.find_one(keys[i])) != ABSENT:
                stats[i] = counts.floats_of(cell)
        return stats


class _LookUp:
    """One key in each of several exact tables, by one compiled call."""

    def __init__(self, tables: Sequence[Any], room: int) -> None:
        self.room = room
        text, offsets = np.zeros(room + PADDING, np.uint8), np.zeros(len(tables) + 1, np.int64)
        self._text, self._offsets = text.data, offsets.data
        self._write_offsets = struct.Struct(f"{len(tables)}q").pack_into
        self._stats = np.empty((len(tables), tables[0].shape[2]))
        calls = (
            _read_cell(c.index.table.storage, c.sums.floats(), text, offsets[i:], self._stats[i])
            for i, c in enumerate(tables)
        )
        self._calls = Calls(calls, brief=True)

    def __call__(self, text: bytes, lengths: Iterable[int]) -> Array:
        self._text[: len(text)] = text
        self._write_offsets(self._offsets, 8, *accumulate(lengths))
        self._calls.run()
        return self._stats.copy()


@bindable
def _read_cell(table: Storage, sums: Array, text: Array, offsets: Array, stats: Array) -> None:
    cell = id_of(table, text, offsets[0], offsets[1])
    for statistic in range(len(stats)):
        stats[statistic] = 0.0 if cell == ABSENT else sums[cell, 0, statistic]
