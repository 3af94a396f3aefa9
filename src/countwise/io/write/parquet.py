"""Features as Parquet: terms as sparse lists, and a column for each other feature."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

import pyarrow as pa

from countwise.io.write.rows import Header, Rows, slices

MAX_TERM_BYTES = 95_000_000  # readers refuse a footer of 100 MB
_BUFFER_BYTES = 4 << 20
_SAMPLED_ROWS, _FEW_VALUES = 1 << 15, 1 << 10
_TERM_COLUMNS = ("term_indices", "term_values")


def write_parquet(file: IO[bytes], header: Header, batches: Iterable[Rows], terms: int) -> None:
    import pyarrow.parquet as pq

    # Arrow needs the GIL for each write to a Python file, and would wait for it many times a page.
    sink = pa.BufferedOutputStream(pa.PythonFile(file, "w"), _BUFFER_BYTES)
    writer = None
    with ExitStack() as stack:
        stack.callback(sink.detach)
        for table in _tables(header, batches, terms):
            if writer is None:
                schema, options = _storage(table, set(header.names[terms:]))
                writer = stack.enter_context(pq.ParquetWriter(sink, schema, **options))
            writer.write_table(table.cast(schema))
        if writer and terms:
            writer.add_key_value_metadata({"countwise.term_count": str(terms)})
            if len(names := json.dumps(header.names[:terms])) <= MAX_TERM_BYTES:
                writer.add_key_value_metadata({"countwise.terms": names})


def _storage(first: pa.Table, features: Collection[str]) -> tuple[pa.Schema, dict[str, Any]]:
    """How to store the columns. Arrow's defaults would take longer than making the features.

    A dictionary pays for a feature whose values repeat. Flags compress well without one, and other
    numbers hardly compress at all. Nobody filters rows by a feature, so it needs no statistics.
    """
    others = [n for n in first.column_names if n not in features and n not in _TERM_COLUMNS]
    sample = first[-_SAMPLED_ROWS:]
    n_values = {name: len(sample[name].unique()) for name in features}
    few = [name for name in features if n_values[name] <= max(len(sample) / 2, _FEW_VALUES)]
    fields = [field.with_nullable(field.name not in features) for field in first.schema]
    return pa.schema(fields), {
        "use_dictionary": others + [name for name in few if n_values[name] > 2],
        "compression": dict.fromkeys([*others, *few, "term_indices.list.element"], "snappy"),
        "write_statistics": others,
    }


def _tables(header: Header, batches: Iterable[Rows], terms: int) -> Iterator[pa.Table]:
    names = [*(_TERM_COLUMNS if terms else ()), *header.names[terms:]]
    for rows in batches:
        copied = header.copied(rows, names)
        for part in slices(rows.features.shape[0], len(names)):
            features = rows.features[part]
            columns = [column[part] for column in copied.values()]
            if terms:
                sparse = features.sparse_part()
                ends = pa.array(sparse.indptr, pa.int32())
                columns += [
                    pa.ListArray.from_arrays(ends, pa.array(sparse.indices, pa.int32())),
                    pa.ListArray.from_arrays(ends, pa.array(sparse.data)),
                ]
            yield pa.table(columns + features.columns(dense_only=True), [*copied, *names])
