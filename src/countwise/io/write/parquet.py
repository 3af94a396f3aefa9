"""Features as Parquet: terms as sparse lists, and a column for each other feature."""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from countwise.io.write.rows import Header, Rows, slices

MAX_TERM_BYTES = 95_000_000  # readers refuse a footer of 100 MB
_SAMPLED_ROWS = 1 << 15
_TERM_COLUMNS = ("term_indices", "term_values")


def write_parquet(file: IO[bytes], header: Header, batches: Iterable[Rows], terms: int) -> None:
    import pyarrow.parquet as pq

    tables = _tables(header, batches, terms)
    first = next(tables)
    schema, options = _storage(first, set(header.names[terms:]))
    with pq.ParquetWriter(file, schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))
        if terms:
            writer.add_key_value_metadata({"countwise.term_count": str(terms)})
            if len(names := json.dumps(header.names[:terms])) <= MAX_TERM_BYTES:
                writer.add_key_value_metadata({"countwise.terms": names})


def _storage(first: pa.Table, features: Collection[str]) -> tuple[pa.Schema, dict[str, Any]]:
    """How to store the columns. Arrow's defaults would take longer than making the features.

    A dictionary pays for a feature whose values repeat. Flags compress well without one, and other
    numbers fill one in vain. Nobody filters rows by a feature, so it needs no statistics.
    """
    others = [n for n in first.column_names if n not in features and n not in _TERM_COLUMNS]
    sample = first[-_SAMPLED_ROWS:]
    repeating = [name for name in features if 2 < len(sample[name].unique()) < len(sample) / 2]
    fields = [field.with_nullable(field.name not in features) for field in first.schema]
    return pa.schema(fields), {"use_dictionary": others + repeating, "write_statistics": others}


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
