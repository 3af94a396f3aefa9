"""Writing features to a file, in batches."""

import errno
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import csv
from scipy.sparse import csr_matrix

from countwise.core.atomic import PathLike, replacing
from countwise.files.options import OUTPUT_FORMATS
from countwise.files.spreadsheet import as_text
from countwise.files.write.npz import write_npz

Batch = tuple[csr_matrix, dict[str, pa.Array], NDArray[Any] | None]

MAX_CSV_COLUMNS = 16_384  # as in Excel
_CELLS_AT_ONCE = 1 << 22
_TERM_COLUMNS = ("term_indices", "term_values")
_SUFFIXES = {
    ".npz": "npz",
    ".csv": "csv",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".svmlight", ".svm", ".libsvm"), "svmlight"),
}


def check_output(path: PathLike, format: str | None = None, id_names: Sequence[str] = ()) -> str:
    """Refuse an output that cannot be written, before any work is done. Returns its format."""
    target, piped = Path(path), os.fspath(path) == "-"
    if target.is_dir() and not piped:
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    choices = ", ".join(OUTPUT_FORMATS)
    format = format or ("csv" if piped else _SUFFIXES.get(target.suffix.lower()))
    if format is None:
        raise ValueError(
            f"The name {target} does not tell the format. Pass --output-format, or end the name "
            f"in one of {choices}."
        )
    if format not in OUTPUT_FORMATS:
        raise ValueError(f"--output-format is {format!r}. Use one of {choices}.")
    if format == "svmlight" and id_names:
        raise ValueError("An svmlight file has no place for ids. Pick another --output-format.")
    if piped and format not in ("csv", "svmlight"):
        raise ValueError(
            f"{format} is not written to standard output. "
            "Name a file, or pass --output-format csv or svmlight."
        )
    if not piped and (folder := _folder(target)):
        if not folder.is_dir():
            raise FileNotFoundError(errno.ENOENT, "No such folder", str(target.parent))
        if not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    return format


def write_features(
    path: PathLike,
    names: Sequence[str],
    batches: Iterable[Batch],
    format: str | None = None,
    dense_from: int = 0,
) -> int:
    """Write all batches and return the number of rows. After an error the old file is intact.

    A batch holds the features, the id columns and, for svmlight, numeric labels or None. The
    columns before `dense_from` are text terms, which Parquet stores as sparse lists.
    """
    format = check_output(path, format)
    names, rows = list(map(str, names)), 0

    def checked() -> Iterator[Batch]:
        nonlocal rows
        for matrix, ids, labels in batches:
            if matrix.shape[1] != len(names):
                raise ValueError(f"There are {len(names)} names for {matrix.shape[1]} features.")
            if not rows:
                check_output(path, format, list(ids))
            rows += matrix.shape[0]
            yield matrix, ids if format == "parquet" else _flat(ids), labels

    stream = checked()
    nothing: Batch = (csr_matrix((0, len(names))), {}, None)
    stream = chain([next(stream, nothing)], stream)
    with nullcontext(sys.stdout.buffer) if os.fspath(path) == "-" else replacing(path) as file:
        if format == "npz":
            write_npz(file, names, stream, _folder(Path(path)))
        elif format == "parquet":
            _write_parquet(file, names, stream, dense_from)
        elif format == "csv":
            _write_csv(file, names, stream)
        else:
            _write_svmlight(file, stream)
        file.flush()
    return rows


def _folder(path: Path) -> Path | None:
    """Where drafts of the file go. A pipe or a device has none."""
    return None if path.exists() and not path.is_file() else path.resolve().parent


def _flat(ids: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Numbers stay numbers, and other ids become text."""
    flat = {}
    for name, column in ids.items():
        numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        try:
            flat[name] = column if numeric else column.cast(pa.string())
        except pa.ArrowException:
            raise ValueError(
                f"The id column {name!r} holds {column.type}, which only "
                "--output-format parquet can store."
            ) from None
    return flat


def _refuse_clash(ids: Iterable[str], names: Sequence[str]) -> None:
    for name in ids:
        if name in names:
            raise ValueError(f"The id column {name!r} has the name of a feature. Rename it.")


def _slices(rows: int, width: float) -> Iterator[slice]:
    """Runs of rows that are small enough to hold densely. No rows give one empty run."""
    step = max(1, int(_CELLS_AT_ONCE / max(width, 1)))
    return (slice(start, start + step) for start in range(0, max(rows, 1), step))


def _columns(matrix: csr_matrix) -> list[pa.Array]:
    return [pa.array(column) for column in np.ascontiguousarray(matrix.toarray().T)]


def _write_parquet(
    file: IO[bytes], names: list[str], batches: Iterable[Batch], dense_from: int
) -> None:
    header = [*(_TERM_COLUMNS if dense_from else ()), *names[dense_from:]]

    def tables() -> Iterator[pa.Table]:
        for matrix, ids, _ in batches:
            _refuse_clash(ids, header)
            for part in _slices(matrix.shape[0], len(header)):
                rows = matrix[part]
                columns = [column[part] for column in ids.values()]
                if dense_from:
                    terms = rows[:, :dense_from]
                    ends = pa.array(terms.indptr, pa.int32())
                    columns += [
                        pa.ListArray.from_arrays(ends, pa.array(terms.indices, pa.int32())),
                        pa.ListArray.from_arrays(ends, pa.array(terms.data)),
                    ]
                yield pa.table(columns + _columns(rows[:, dense_from:]), [*ids, *header])

    stream = tables()
    first = next(stream)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], stream):
            writer.write_table(table.cast(first.schema))
        if dense_from:
            writer.add_key_value_metadata({"countwise.terms": json.dumps(names[:dense_from])})


def _write_csv(file: IO[bytes], names: list[str], batches: Iterable[Batch]) -> None:
    if len(names) > MAX_CSV_COLUMNS:
        raise ValueError(
            f"{len(names):,} features are too many for CSV, where the limit is "
            f"{MAX_CSV_COLUMNS:,}. Keep fewer terms, or pass --output-format npz, parquet or "
            "svmlight."
        )
    header: list[str] | None = None
    for matrix, ids, _ in batches:
        _refuse_clash(ids, names)
        safe = [as_text(c) if pa.types.is_string(c.type) else c for c in ids.values()]
        for part in _slices(matrix.shape[0], len(names)):
            options = csv.WriteOptions(include_header=header is None)
            header = header or as_text(pa.array([*ids, *names], pa.string())).to_pylist()
            columns = [column[part] for column in safe] + _columns(matrix[part])
            csv.write_csv(pa.table(columns, header), file, options)


def _write_svmlight(file: IO[bytes], batches: Iterable[Batch]) -> None:
    def text(values: Any) -> pa.Array:
        return pa.array(values).cast(pa.large_string())

    def joined(*parts: pa.Array | str) -> pa.Array:
        arguments = [pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in parts]
        return pc.binary_join_element_wise(*arguments, nothing)

    nothing = pa.scalar("", pa.large_string())
    for matrix, _, labels in batches:
        count = matrix.shape[0]
        targets = np.zeros(count) if labels is None else np.asarray(labels, np.float64)
        for part in _slices(count, 4 * matrix.nnz / max(count, 1)):
            rows = matrix[part].sorted_indices()
            rows.eliminate_zeros()
            pairs = joined(" ", text(rows.indices), ":", text(rows.data))
            lists = pa.LargeListArray.from_arrays(pa.array(rows.indptr, pa.int64()), pairs)
            lines = joined(text(targets[part]), pc.binary_join(lists, nothing), "\n")
            whole = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), nothing)
            file.write(whole[0].as_buffer())
