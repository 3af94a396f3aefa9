"""Writing the features of a command to a file."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from countwise.cli.console import counted, say
from countwise.cli.destination import check_destination
from countwise.cli.flags import OutputFlags
from countwise.cli.inputs import Chunk, FileRows, FirstRows
from countwise.cli.labels import Typed, numbering, type_of_cells, type_of_classes
from countwise.core.atomic import refuse_to_replace
from countwise.core.threads import read_ahead, thread_count
from countwise.features import Features
from countwise.io.headings import columns_in
from countwise.io.options import NUMBERED_FORMATS
from countwise.io.read.data_files import Column, DataFiles
from countwise.io.write.features import check_output, write_features
from countwise.io.write.rows import Rows
from countwise.protocol import Transformer
from countwise.table.model import TableModel

_DENSE_CELLS = 1 << 22  # count features held at a time: many classes or crosses make rows wide
_IS_FEATURE = re.compile(
    r"^term_indices$|.__.|_(Class\d{3}_|(Log)?Count|Mean|Total|IsBackoff|Since|DayOfYear|Known$)"
).search
_NO_CELLS = pa.array([], pa.string())


class Output:
    """Making one refuses what cannot be written, before any work is done."""

    def __init__(
        self,
        path: Path,
        flags: OutputFlags,
        files: DataFiles,
        model: TableModel,
        *in_use: Path | None,
    ) -> None:
        self._path, ids = path, files.real_names(flags.ids or [])
        self._ids: list[Column] = [(name, "id") for name in ids]
        self._format = check_output(path, flags.output_format, flags.ids or [])
        self._no_label = flags.no_label
        if str(path) == "-":
            return
        check_destination(path, [*files.paths, *filter(None, in_use)])
        carried = [*ids, *model.numeric, *filter(None, model.outcome_columns)]
        refuse_to_replace(path, "features", lambda old: not _is_data(old, carried))

    def write(
        self,
        model: TableModel,
        transformer: Transformer,
        rows: FileRows,
        classes: Sequence[Any] | None = None,
    ) -> None:
        """An svmlight file starts each row with its label, numbered as in `classes`."""
        names = model.feature_names()
        classes = (
            classes or transformer.input_schema.classes or model.file_settings.get("classes", ())
        )
        input_schema = transformer.input_schema._replace(classes=classes)
        rows.files.real_names([*input_schema.columns])  # these choose a sheet, not the label
        label, weight = (self._carried(name, rows.files) for name in model.outcome_columns)
        outcomes = self._outcomes(
            rows, transformer._replace(input_schema=input_schema), label, weight
        )
        columns = [column for column, _ in outcomes.values()]
        pieces = (
            Rows(
                features,
                {column[0]: _in_one_piece(chunk.extras[column]) for column in self._ids},
                **{
                    field: convert(_in_one_piece(chunk.extras[column]))
                    for field, (column, convert) in outcomes.items()
                },
            )
            for whole in rows.chunks(input_schema, "Writing", [*self._ids, *columns])
            for chunk, features in _transformed(
                whole, partial(rows.apply, transformer.features), transformer
            )
        )
        no_ids = {name: pa.array([], pa.string()) for name, _ in self._ids}
        nothing = {field: convert(_NO_CELLS) for field, (_, convert) in outcomes.items()}
        first = next(
            pieces,
            Rows(Features.empty(transformer.n_sparse, transformer.n_dense), no_ids, **nothing),
        )
        batches, beside = (
            chain([first], read_ahead(pieces, thread_count(-1), depth=2)),
            {"label": label, "weight": weight},
        )
        size = write_features(
            self._path, names, batches, self._format, transformer.n_sparse, **beside
        )
        for (name, _), convert in outcomes.values():
            if isinstance(convert, Typed) and convert.misfit is not None:
                say(f"Note: {convert.misfit!r} does not suit {name!r}, and is written as missing.")
        if str(self._path) != "-":
            also = " and ".join(f"the {what} {name!r}" for what, name in beside.items() if name)
            wrote = f"{counted(size, 'row')} of {counted(len(names), 'feature')}"
            say(f"Wrote {wrote} to {self._path}{also and f', with {also}'}")

    def _carried(self, name: str | None, files: DataFiles) -> str | None:
        """The name of a label or weight that is to be written. An id column stays as it is."""
        if name is None or self._no_label or not files.has(name):
            return None
        is_id = (files.real_names([name])[0], "id") in self._ids
        if is_id and self._format != "npz":
            return None
        return name if self._format in NUMBERED_FORMATS or files.all_have(name) else None

    def _outcomes(
        self, rows: FileRows, transformer: Transformer, label: str | None, weight: str | None
    ) -> dict[str, tuple[Column, Callable[[pa.Array], Any]]]:
        """For each field of `Rows`, the column that fills it and what converts its cells."""
        options, is_checked = rows.files.options, isinstance(rows, FirstRows)
        input_schema = transformer.input_schema
        outcomes: dict[str, Any] = {}
        if weight is not None:
            role = "weight" if is_checked else "id"
            outcomes["weights"] = (weight, role), Typed(pa.float64(), options)
        if label is None:
            return outcomes
        if self._format in NUMBERED_FORMATS:
            number = numbering(
                input_schema.classes, admits_new=is_checked and transformer.holds_labels
            )
            return outcomes | {"label_numbers": ((label, "label"), number)}
        column: Column = (label, "id")
        if input_schema.classes:
            kind = type_of_classes(input_schema.classes)
        elif transformer.holds_labels:
            kind, column = pa.float64(), (label, "number" if is_checked else "id")
        else:  # nothing has counted the labels, so only a look at them tells
            batches = rows.files.batches([column, *input_schema.columns.items()])
            kind = type_of_cells((arrays[0] for arrays in batches), options)
        return outcomes | {"labels": (column, Typed(kind, options, input_schema.classes))}


def _transformed(
    whole: Chunk, features_of: Callable[[Chunk], Any], transformer: Transformer
) -> Iterator[tuple[Chunk, Any]]:
    n_slices = max(math.ceil(whole.size * transformer.n_dense / _DENSE_CELLS), 1)
    size = math.ceil(whole.size / n_slices)
    features = features_of(whole) if transformer.input_schema.at_once else None
    for start in range(0, whole.size, size):
        chunk = whole.take(rows := slice(start, start + size))
        yield chunk, features_of(chunk) if features is None else features[rows]


def _in_one_piece(column: Any) -> pa.Array:
    if isinstance(column, np.ndarray):  # of files that typed it differently
        return pa.array(list(map(str, column)))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _is_data(path: Path, carried: Sequence[str]) -> bool:
    """Whether a file is a table with columns of its own, and none that is named as a feature is."""
    names = columns_in(path)
    return len(names) > 1 and not (set(names) <= set(carried) or any(map(_IS_FEATURE, names)))
