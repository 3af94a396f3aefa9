"""The part of a table with automatic roles that has its numbers and dates."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import Self

from countwise.columns.codes import encode
from countwise.columns.frames import as_arrow, as_objects, values_at
from countwise.columns.key_sets import about_column
from countwise.columns.number_monitor import histogram
from countwise.core.arrays import Array
from countwise.core.messages import unknown_column
from countwise.core.modelfile import require
from countwise.core.params import instance, parameter
from countwise.definitions.readings import Reading, Readings, is_number
from countwise.protocol import Batch, Role
from countwise.protocol.exported import ExportedModel, ReadValues
from countwise.table.joined import frame_of
from countwise.table.numeric import Histograms, NumbersModel, NumbersParams
from countwise.term_scores.documents import trimmed_texts

PLAIN_NUMBER = r"^-?\d*\.?\d+([eE][-+]?\d+)?$"


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadingsParams(NumbersParams):
    readings: list[Any] = parameter((), instance("a list", list))  # see `Readings.encode`


class ReadingsModel(NumbersModel):
    name, params_class = "Readings", ReadingsParams
    params: ReadingsParams

    @classmethod
    def of(cls, readings: Readings) -> "ReadingsModel":
        return cls(columns=list(readings), readings=readings.encode())

    @cached_property
    def readings(self) -> Readings:
        return Readings.decode(self.params.readings)

    def role_of(self, name: str) -> Role:
        return "loose number" if self.readings[name].kind == "number" else "key"

    def validate(self) -> None:
        require(list(self.readings) == self.params.columns, "its dates do not match its columns")

    def numbers(self, column: Any, name: str) -> Array:
        return self._compared(numbers_of(self.readings[name], column, name), name)

    def _compared(self, numbers: Array, name: str) -> Array:
        """For `check`. Dates always move on, so only whether they are missing is compared."""
        return 0 * numbers if self.readings[name].kind == "date" else numbers

    def transform(self, batch: Batch) -> Array:
        return self.readings.features(self._read(batch))

    def fit_transform(self, batch: Batch) -> tuple[Self, Array]:
        numbers, names = self._read(batch), sorted(self.readings)
        counts = [histogram(self._compared(numbers[name], name)) for name in names]
        return self.with_table(Histograms(names, np.array(counts))), self.readings.features(numbers)

    def _read(self, batch: Batch) -> dict[str, Array]:
        frame, readings = frame_of(batch.X), self.readings
        return {name: numbers_of(readings[name], frame.column(name), name) for name in readings}

    def transform_one(self, row: Mapping[str, Any]) -> Array:
        for name in self.params.columns:
            if name not in row:
                raise ValueError(unknown_column(name, list(row.keys())))
        return self.readings.of_row(row)

    def feature_names(self) -> list[str]:
        return self.readings.names()

    def exported(self) -> ExportedModel:
        return ExportedModel([ReadValues(self.params.readings)])


def numbers_of(reading: Reading, column: Any, name: str) -> Array:
    """`reading.of_value` for a whole column, in which each distinct value is read once."""
    array = as_arrow(column)
    column = column if array is None else array
    if reading.kind == "date" and (seconds := typed_seconds(column)) is not None:
        return seconds
    if reading.is_numeric and (numbers := typed_numbers(column)) is not None:
        return np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers
    with about_column(name):
        codes, keys = encode(column)
    texts, sizes = trimmed_texts(keys), np.bincount(codes, minlength=keys.size)
    numbers = numbers_of_texts(reading, texts)
    unread = np.flatnonzero(np.isnan(numbers) & (sizes > 0))
    strays = dict(zip(values_at(texts, unread), sizes[unread].tolist(), strict=True))
    reading.check_layout(name, strays, len(codes) - sizes[unread].sum())
    return numbers.take(codes)


def numbers_of_texts(reading: Reading, texts: Any) -> Array:
    """`reading.number_of` each text. Arrow is far quicker at plain numbers and ISO dates."""
    if isinstance(texts, list):
        return np.array(list(map(reading.number_of, texts)), np.float64)
    numbers, is_left = np.full(len(texts), np.nan), pc.not_equal(texts, "")
    kinds = [pa.timestamp("us"), pa.timestamp("us", "UTC")] if reading.kind == "date" else []
    is_plain = pc.match_substring_regex(texts, PLAIN_NUMBER) if reading.is_numeric else is_left
    plain = texts.filter(is_plain)
    for kind in [pa.float64()] if reading.is_numeric else kinds:
        with suppress(pa.ArrowInvalid):
            plain[:1].cast(kind, safe=False)  # one value fails sooner than all
            numbers[np.asarray(is_plain)] = numbers_of(reading, plain.cast(kind, safe=False), "")
            is_left = pc.and_not(is_left, is_plain)
            break
    numbers[np.asarray(is_left)] = list(map(reading.number_of, texts.filter(is_left).to_pylist()))
    return numbers


def typed_numbers(column: Any) -> Array | None:
    """The floats of a column that needs no parsing, since it holds only numbers and gaps."""
    if (array := as_arrow(column)) is None:
        values = as_objects(column)
        are_numbers = all(value is None or is_number(value) for value in values)
        return np.array(values, np.float64) if are_numbers else None
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return None
    return np.asarray(array.to_numpy(), np.float64)


def typed_seconds(column: Any) -> Array | None:
    """The seconds since 1970 of a column whose type is dates or timestamps."""
    if not isinstance(column, pa.ChunkedArray):
        return None
    if not (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
        return None
    micros = column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
    return np.asarray(micros.cast(pa.int64()).to_numpy(), np.float64) / 1e6
