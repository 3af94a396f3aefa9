"""Counts as a plain table in Parquet or CSV. docs/categories.md gives the layout."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from countwise.categorical.count.count_table import CountTable
from countwise.categorical.count.index import ExactIndex
from countwise.categorical.exchange.counts_sheet import numbered, table_from
from countwise.columns.frames import is_text
from countwise.columns.sources import Inputs, Source, columns_of
from countwise.core.atomic import PathLike, replacing
from countwise.core.modelfile import State
from countwise.definitions.keys import MISSING, SEPARATOR
from countwise.estimator import decode_param, encode_param
from countwise.files import spreadsheet

_METADATA_KEY = b"countwise"
_VERSION = 1


def write_counts(path: PathLike, table: CountTable, inputs: Inputs, params: dict[str, Any]) -> None:
    is_csv = _is_csv(path)
    width = max(map(len, table.sources))
    counts = pa.concat_tables(
        pa.table(dict(_columns(table, source, width))) for source in table.sources
    )
    with replacing(path) as file:
        if is_csv:
            pyarrow.csv.write_csv(_map_texts(counts, spreadsheet.as_text), file)
        else:
            about = {
                "version": _VERSION,
                "params": {name: encode_param(name, value) for name, value in params.items()},
                "inputs": inputs,
                "classes": table.classes,
            }
            metadata = {_METADATA_KEY: json.dumps(about, sort_keys=True)}
            pyarrow.parquet.write_table(counts.replace_schema_metadata(metadata), file)


def _columns(table: CountTable, source: Source, width: int) -> Iterator[tuple[str, Any]]:
    counts = table.counts[source]
    cells, index = counts.cells_in_order(), counts.index
    blank = pa.nulls(len(cells), pa.large_string())
    for i in range(width):
        name = pa.scalar(source[i] if i < len(source) else None, pa.large_string())
        yield numbered("feature", i), pa.repeat(name, len(cells))
        if isinstance(index, ExactIndex):
            values = _values(index.table.keys.take(cells).to_arrow(), i) if name.is_valid else blank
            yield numbered("value", i), values
    if not isinstance(index, ExactIndex):
        yield "sketch_depth", np.full(len(cells), index.depth)
        yield "sketch_bits", np.full(len(cells), index.bits)
        yield "cell", index.positions[cells]
    of_classes = [f"count_{label}" for label in table.classes or ()]
    names = ["count", "sum", "sum_of_squares"] if table.classes is None else of_classes
    yield from zip([*names, "rows"], counts.stats[cells, 0].T, strict=True)


def _values(keys: pa.Array, member: int) -> pa.Array:
    parts = pc.list_element(pc.split_pattern(keys, SEPARATOR), member)
    values = pc.if_else(pc.equal(parts, pa.scalar(MISSING, parts.type)), None, parts)
    try:
        return values.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise ValueError("A value is not valid text, so only save() can keep it.") from None


def read_counts(path: PathLike) -> tuple[Inputs, CountTable, dict[str, Any]]:
    """The columns, counts and parameters in a file."""
    try:
        counts = _read_csv(path) if _is_csv(path) else pyarrow.parquet.read_table(os.fspath(path))
        about = json.loads((counts.schema.metadata or {}).get(_METADATA_KEY, "{}"))
        if about.get("version", _VERSION) > _VERSION:
            raise ValueError("it was exported by a newer countwise; upgrade to read it")
        table = table_from(counts, about.get("classes"))
    except (ValueError, TypeError) as error:
        raise ValueError(f"Cannot import {os.fspath(path)}: {str(error).rstrip('.')}.") from error
    return _inputs(about, table), table, _params(about, table)


def _inputs(about: State, table: CountTable) -> Inputs:
    counted = columns_of(table.sources)
    names, named = about.get("inputs", (counted, True))
    return (
        Inputs(tuple(names), named) if set(counted) <= set(names) else Inputs(tuple(counted), True)
    )


def _params(about: State, table: CountTable) -> dict[str, Any]:
    if "params" in about:
        return {name: decode_param(value) for name, value in about["params"].items()}
    params: dict[str, Any] = {
        "columns": [source[0] for source in table.sources if len(source) == 1],
        "crosses": [source for source in table.sources if len(source) > 1] or None,
        "target_type": "numeric" if table.classes is None else "classes",
    }
    if table.sketch:
        params |= {
            "table": "sketch",
            "sketch_depth": table.sketch[0],
            "sketch_bits": table.sketch[1],
        }
    return params


def _is_csv(path: PathLike) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise ValueError(f"A file of counts must end in .parquet or .csv; got {Path(path).name!r}.")
    return suffix == ".csv"


def _read_csv(path: PathLike) -> pa.Table:
    """Every cell as text, so that "007" stays whole. Only an unquoted empty cell is missing."""
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
    with pyarrow.csv.open_csv(os.fspath(path), parse_options=parsing) as reader:
        names = reader.schema.names
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    cells = pyarrow.csv.read_csv(os.fspath(path), parse_options=parsing, convert_options=converting)
    return _map_texts(cells, spreadsheet.from_text)


def _map_texts(table: pa.Table, change: Any) -> pa.Table:
    columns = [change(column) if is_text(column.type) else column for column in table.columns]
    return pa.table(columns, names=table.column_names)
