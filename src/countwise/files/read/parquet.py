"""Parquet. Columns keep their types."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from countwise.files.options import ReadOptions
from countwise.files.read.source import BATCH_BYTES, BATCH_ROWS, Piece, Source


class Parquet(Source):
    def __init__(self, path: Path, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(path, options, wanted)
        with self._opened() as file:
            self._schema = file.schema_arrow
            self._rows: int = file.metadata.num_rows
        self.names = self._schema.names

    def rows_hint(self) -> int:
        return self._rows

    def type(self, position: int) -> pa.DataType:
        kind = self._schema.field(position).type
        if pa.types.is_dictionary(kind):
            kind = kind.value_type
        return pa.string() if kind in (pa.null(), pa.string_view()) else kind

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        names = [self.names[i] for i in positions]
        done = 0
        with self._opened() as file:
            for group in range(file.num_row_groups):
                size = _rows_at_once(file.metadata.row_group(group), set(names))
                for batch in file.iter_batches(size, [group], names):
                    columns = [batch[self.names[i]].cast(self.type(i)) for i in positions]
                    for column in columns:
                        column.validate(full=True)  # Parquet strings need not be valid UTF-8
                    yield Piece(columns, np.arange(len(batch)) + done + 1)
                    done += len(batch)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise ValueError(
                f"{self.path} cannot be read as Parquet (for another kind of file, pass "
                f"--format): {error}"
            ) from None


def _rows_at_once(group: pq.RowGroupMetaData, names: set[str]) -> int:
    chunks = (group.column(i) for i in range(group.num_columns))
    size = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in names)
    return max(1, min(BATCH_ROWS, group.num_rows * BATCH_BYTES // max(size, 1)))
