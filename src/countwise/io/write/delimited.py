"""Features as dense CSV, in which text stays text for a spreadsheet and for a terminal."""

from collections.abc import Iterable
from typing import IO

import pyarrow as pa
from pyarrow import csv

from countwise.core.listing import printable
from countwise.core.threads import map_threads, thread_count
from countwise.io.spreadsheet import as_text
from countwise.io.write.rows import Header, Rows, flat, slices

MAX_CSV_COLUMNS = 16_384  # as in Excel
_CELLS_IN_TASK = 1 << 18


def write_csv(file: IO[bytes], header: Header, batches: Iterable[Rows]) -> None:
    if len(header.names) > MAX_CSV_COLUMNS:
        raise ValueError(
            f"{len(header.names):,} features are too many for CSV, where the limit is "
            f"{MAX_CSV_COLUMNS:,}. Keep fewer terms, or pass --output-format npz, parquet or "
            "svmlight."
        )
    names: list[str] | None = None
    for rows in batches:
        copied = header.copied(rows, header.names)
        safe = [_harmless(flat(name, column), file) for name, column in copied.items()]
        for part in slices(rows.features.shape[0], len(header.names)):
            if is_first := names is None:
                names = _harmless(pa.array([*copied, *header.names], pa.string()), file).to_pylist()
            columns = [column[part] for column in safe] + rows.features[part].columns()
            table = pa.table(columns, names)
            if is_first:
                csv.write_csv(table[:0], file)
            runs = table.to_batches(max_chunksize=max(_CELLS_IN_TASK // len(columns), 1))
            file.writelines(map_threads(_as_lines, runs, thread_count(-1)))


def _as_lines(rows: pa.RecordBatch) -> pa.Buffer:
    lines = pa.BufferOutputStream()
    csv.write_csv(rows, lines, csv.WriteOptions(include_header=False))
    return lines.getvalue()


def _harmless(column: pa.Array, file: IO[bytes]) -> pa.Array:
    if not pa.types.is_string(column.type):
        return column
    if file.isatty():
        column = pa.array([cell and printable(cell) for cell in column.to_pylist()], pa.string())
    return as_text(column)
