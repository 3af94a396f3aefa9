"""Parquet. Columns keep their types."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from countwise.io.optional_pandas import admit_pandas_for
from countwise.io.options import ReadOptions
from countwise.io.read.source import BATCH_BYTES, BATCH_ROWS, Piece, Source, value_at
from countwise.io.read.stored_file import StoredFile

_PROBED_ROWS = 16
_WRITTEN_BY_SPARK = b"org.apache.spark.sql.parquet.row.metadata"


class Parquet(Source):
    def __init__(self, file: StoredFile, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(file, options, wanted)
        with self._opened() as parquet:
            self._schema = parquet.schema_arrow
            self._rows: int = parquet.metadata.num_rows
            leaves = {leaf.path: leaf for leaf in parquet.schema}
            by_spark = _WRITTEN_BY_SPARK in (parquet.metadata.metadata or ())
        self.names = self._schema.names
        self._spellers: dict[str, Callable[[pa.Array], pa.Array]] = {}
        self._instants: set[str] = set()  # Spark's INT96 is in UTC, though the file does not say
        for field in () if options.stored_parquet_types else self._schema:
            leaf = leaves.get(field.name)
            if leaf is not None and leaf.logical_type.type == "UUID":
                self._spellers[field.name] = _uuids
            elif leaf is not None and leaf.physical_type == "INT96" and by_spark:
                self._instants.add(field.name)
            elif _extension_name(field).startswith("pandas."):
                self._spellers[field.name] = partial(self._pandas_values, field.name)

    def rows_hint(self) -> int:
        return self._rows

    def type(self, position: int) -> pa.DataType:
        name, kind = self.names[position], self._schema.field(position).type
        if name in self._spellers:
            return pa.string()
        if name in self._instants:
            return pa.timestamp("us", "UTC")
        if pa.types.is_dictionary(kind):
            kind = kind.value_type
        return pa.string() if kind in (pa.null(), pa.string_view()) else kind

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        names = [self.names[i] for i in positions]
        done = 0
        with self._opened() as file:
            for group in range(file.num_row_groups):
                size = self._rows_at_once(file.metadata, group, set(names))
                for batch in file.iter_batches(size, [group], names):
                    columns = [self._column(batch, i) for i in positions]
                    for column in columns:
                        column.validate(full=True)  # Parquet strings need not be valid UTF-8
                    yield Piece(columns, np.arange(len(batch)) + done + 1)
                    done += len(batch)

    def first_row(self) -> Sequence[object]:
        plain = [i for i, field in enumerate(self._schema) if not pa.types.is_nested(field.type)]
        plain = [i for i in plain if self.names.count(self.names[i]) == 1]
        cells = {}
        with self._opened() as file:
            for batch in islice(file.iter_batches(1, columns=[self.names[i] for i in plain]), 1):
                for i in plain:
                    with suppress(ValueError):  # nothing may need this column
                        cells[i] = value_at(self._column(batch, i), 0)
        return list(map(cells.get, range(len(self.names))))

    def _column(self, batch: pa.RecordBatch, position: int) -> pa.Array:
        name = self.names[position]
        column = self._spellers[name](batch[name]) if name in self._spellers else batch[name]
        admit_pandas_for(column := column.cast(self.type(position)))
        return column

    def _pandas_values(self, name: str, column: pa.Array) -> pa.Array:
        """Periods or intervals as pandas prints them, which makes them the keys of Python."""
        try:
            import_module("pandas.core.arrays.arrow.extension_types")  # it tells Arrow the types
        except ImportError:
            raise ValueError(
                f"{self.path}: column {name!r} has a type of pandas. Install pandas to read it."
            ) from None
        with self._opened() as file:
            kind = file.schema_arrow.field(name).type
        values = kind.wrap_array(getattr(column, "storage", column)).to_pandas()
        codes, distinct = values.factorize()
        return pa.array(list(map(str, distinct)), pa.string()).take(pa.array(codes, mask=codes < 0))

    def _rows_at_once(self, metadata: pq.FileMetaData, index: int, names: set[str]) -> int:
        """As many as fill a quarter of a batch once they are decoded.

        A repeated text is stored once, so a row group's size does not tell that. Reading a few
        rows brings each column's whole dictionary, and so the longest text that can repeat.
        """
        group = metadata.row_group(index)
        chunks = [group.column(i) for i in range(group.num_columns)]
        chunks = [chunk for chunk in chunks if chunk.path_in_schema in names]
        stored = sum(chunk.total_uncompressed_size for chunk in chunks)
        row_bytes = stored / max(group.num_rows, 1)
        texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
        if texts and stored * group.num_rows > BATCH_BYTES:
            coded = [chunk.path_in_schema for chunk in texts if _has_dictionary(chunk)]
            with self._opened(metadata=metadata, read_dictionary=coded) as file:
                columns = [chunk.path_in_schema for chunk in texts]
                first = next(file.iter_batches(_PROBED_ROWS, [index], columns))
                row_bytes = max(row_bytes, sum(map(_longest, first.columns)))
        return max(1, min(BATCH_ROWS, int(BATCH_BYTES / 4 / max(row_bytes, 1))))

    @contextmanager
    def _opened(self, **options: Any) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(
                self.file.location,
                buffer_size=1 << 20,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # nanoseconds would wrap around after 2262
                **options,
            ) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise ValueError(
                f"{self.path} cannot be read as Parquet (for another kind of file, pass "
                f"--format): {error}"
            ) from None


def _extension_name(field: pa.Field) -> str:
    """Arrow leaves the name of a type that it has not been told of in the metadata."""
    unknown = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return getattr(field.type, "extension_name", unknown)


def _uuids(column: pa.Array) -> pa.Array:
    encoded = getattr(column, "storage", column).dictionary_encode()
    texts = [str(UUID(bytes=value)) for value in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)


def _has_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Arrow cannot read a column as a dictionary if it goes on in a delta encoding."""
    encodings = " ".join(chunk.encodings)
    return "DICTIONARY" in encodings and "DELTA" not in encodings


def _longest(column: pa.Array) -> int:
    values = column.dictionary if pa.types.is_dictionary(column.type) else column
    try:
        return pc.max(pc.binary_length(values.cast(pa.large_binary()))).as_py() or 0
    except pa.ArrowNotImplementedError:  # a decimal is stored as bytes too
        return 0
