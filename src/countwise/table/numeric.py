"""Columns of numbers, passed through as features. A missing number is NaN, never zero."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from typing_extensions import Self

from countwise.columns.frames import as_arrow, as_objects, is_text
from countwise.columns.leaks import warn_if_label
from countwise.columns.number_monitor import N_BUCKETS, NumberMonitor, histogram
from countwise.core.arrays import Array
from countwise.core.locking import Step, assign
from countwise.core.messages import unknown_column
from countwise.core.modelfile import State, stored, stored_counts
from countwise.core.params import Params, Rule, parameter
from countwise.definitions.numbers import not_a_number, plain_number
from countwise.model import Model
from countwise.protocol import (
    Batch,
    Change,
    DataSource,
    InputSchema,
    Part,
    Role,
    Section,
    Spec,
    Table,
    Transformer,
)
from countwise.protocol.exported import ExportedModel, PlainNumbers
from countwise.table.joined import frame_of

_NAMES = Rule(
    "a list of names",
    lambda value: isinstance(value, list) and all(isinstance(name, str) for name in value),
)
_NUMBER_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)


class Histograms(Table):
    """The distribution of each column. No feature depends on it: it is there for `check`."""

    merges_by_union = True  # rows that count twice do no harm here

    def __init__(self, columns: Collection[str], counts: Array | None = None) -> None:
        super().__init__()
        self.columns = sorted(columns)
        self.counts = np.zeros((len(columns), N_BUCKETS)) if counts is None else counts

    @property
    def settings(self) -> dict[str, Any]:
        return {"numeric": self.columns}

    @property
    def n_rows(self) -> float:
        return float(self.counts[0].sum())

    def sections(self) -> list[Section]:
        def add(part: Part) -> None:
            self.counts = self.counts + part.numbers.reshape(self.counts.shape)

        return [Section(lambda: Part.of_totals(self.counts), add)]

    def _stage_counts(self, other: Self, change: Change, keeper: Self | None) -> list[Step]:
        counts = change.decay * self.counts + change.weight * other.counts
        return [assign(self, counts=counts.clip(0))]  # an older file has no histograms


@dataclass(frozen=True)
class _NumbersSpec(Spec):
    columns: Mapping[str, Role]
    read: Callable[[Any, str], Array]
    looks_for_label: bool = False

    @property
    def input_schema(self) -> InputSchema:
        return InputSchema(self.columns)

    def empty(self) -> Histograms:
        return Histograms(self.columns)

    def count(self, batch: Batch) -> Histograms:
        frame, counts = frame_of(batch.X), []
        for name in sorted(self.columns):
            counts.append(histogram(numbers := self.read(frame.column(name), name)))
            if self.looks_for_label and batch.y is not None:
                warn_if_label(name, numbers, batch.y)
        return Histograms(self.columns, np.array(counts))


@dataclass(frozen=True, eq=False, kw_only=True)
class NumbersParams(Params):
    columns: list[str] = parameter((), _NAMES)


class NumbersModel(Model[NumbersParams, Histograms]):
    """The part of a table that has its listed numeric columns."""

    name, params_class = "Numbers", NumbersParams
    looks_for_label = False  # in a first fit. Columns with automatic roles have been looked at

    def role_of(self, name: str) -> Role:
        return "optional number"

    def numbers(self, column: Any, name: str) -> Array:
        """A column as the numbers whose histogram is kept."""
        return _numbers(column, name)

    def spec(self, data: DataSource | None = None, *, training: bool = False) -> _NumbersSpec:
        return replace(self.update_spec(), looks_for_label=self.looks_for_label)

    def first_spec(self, batch: Batch) -> _NumbersSpec:
        return self.spec()

    def update_spec(self, data: DataSource | None = None) -> _NumbersSpec:
        return _NumbersSpec({n: self.role_of(n) for n in self.params.columns}, self.numbers)

    def transform(self, batch: Batch) -> Array:
        frame = frame_of(batch.X)
        return np.stack([_numbers(frame.column(name), name) for name in self.params.columns]).T

    def transform_one(self, row: Mapping[str, Any]) -> Array:
        for name in self.params.columns:
            if name not in row:
                raise ValueError(unknown_column(name, list(row.keys())))
        return np.array([plain_number(name, row[name]) for name in self.params.columns])

    def feature_names(self) -> list[str]:
        return self.params.columns

    def transformer(self, training: Any = None) -> Transformer:
        width = len(self.feature_names())
        return Transformer(self.spec().input_schema, self.transform, n_dense=width, gives_csr=False)

    def monitor(self) -> NumberMonitor:
        before = dict(zip(self.table.columns, self.table.counts, strict=True))
        monitor = NumberMonitor(self.params.columns, self.numbers, before)
        monitor.input_schema = self.spec().input_schema
        return monitor

    def exported(self) -> ExportedModel:
        return ExportedModel([PlainNumbers(list(self.params.columns))])

    def encode_table(self, canonical: bool) -> State:
        counts = self.table.counts.ravel()
        return {"buckets": np.flatnonzero(counts), "counts": counts[counts != 0]}

    def decode_table(self, state: State) -> Histograms:
        table = self.spec().empty()
        if "buckets" in state:  # format version 2 has none
            buckets = stored(state, "buckets", "i8", None)
            table.counts.flat[buckets] = stored_counts(state, "counts", len(buckets))
        return table


def _numbers(column: Any, name: str) -> Array:
    array = as_arrow(column)
    if array is not None and is_text(array.type):  # as a file gives numbers that are keys too
        cells = array.combine_chunks().dictionary_encode(null_encoding="encode")
        distinct = [plain_number(name, value) for value in cells.dictionary.to_pylist()]
        return np.array(distinct, np.float64)[cells.indices.to_numpy()]
    if array is None or not any(is_kind(array.type) for is_kind in _NUMBER_TYPES):
        values = as_objects(column) if array is None else array.to_pylist()
        return np.array([plain_number(name, value) for value in values], np.float64)
    numbers = array.cast(pa.float64(), safe=False).to_numpy()
    for infinity in numbers[np.isinf(numbers)][:1]:
        raise not_a_number(name, float(infinity))
    return numbers
