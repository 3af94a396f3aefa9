"""Writing the features of a command to a file."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from countwise.cli.console import counted, say
from countwise.cli.destination import check_destination, has_columns, keep_unless
from countwise.cli.flags import OutputFlags
from countwise.cli.inputs import Chunk, Column, FileRows
from countwise.cli.label_numbers import numbering
from countwise.core.modelfile import is_model_file
from countwise.files.options import NUMBERED_FORMATS
from countwise.files.read.data_files import DataFiles
from countwise.files.write.features import check_output, write_features
from countwise.files.write.rows import Rows
from countwise.protocol import Describer
from countwise.table import TableFeaturizer

_DENSE_CELLS = 1 << 21  # count features held at a time: many classes or crosses make rows wide


class Output:
    """Making one refuses what cannot be written, before any work is done."""

    def __init__(
        self,
        path: Path,
        flags: OutputFlags,
        files: DataFiles,
        model: TableFeaturizer,
        model_path: Path | None,
    ) -> None:
        self._path, ids = path, files.real_names(flags.ids or [])
        self._ids: list[Column] = [(name, "id") for name in ids]
        self._format = check_output(path, flags.output_format, flags.ids or [])
        if str(path) == "-":
            return
        check_destination(path, [*files.paths, *filter(None, [model_path])])
        raw = [name for name in (*model.text, *model.categorical) if name not in ids]
        keep_unless(lambda old: not (is_model_file(old) or has_columns(old, raw)), path, "features")

    def write(
        self,
        model: TableFeaturizer,
        describer: Describer,
        rows: FileRows,
        label: str | None,
        classes: Sequence[Any] | None = None,
    ) -> None:
        """An svmlight file starts each row with its `label`, numbered as in `classes`."""
        names = model.get_feature_names_out().tolist()
        labels: list[Column] = (
            [(label, "label")] if label and self._format in NUMBERED_FORMATS else []
        )
        classes = classes or describer.reads.classes or model.file_settings_.get("classes", ())
        number = numbering(classes) if labels else None
        reads = describer.reads._replace(classes=classes)
        pieces = (
            Rows(
                features,
                {column[0]: _in_one_piece(chunk.extras[column]) for column in self._ids},
                number and number(_in_one_piece(chunk.extras[labels[0]])),
            )
            for whole in rows.chunks(reads, "Writing", [*self._ids, *labels])
            for chunk, features in _described(whole, describer)
        )
        no_ids = {name: pa.array([], pa.string()) for name, _ in self._ids}
        first = next(pieces, Rows(csr_matrix((0, len(names))), no_ids, None))
        size = write_features(
            self._path, names, chain([first], pieces), self._format, describer.n_sparse
        )
        if str(self._path) != "-":
            say(f"Wrote {counted(size, 'row')} of {counted(len(names), 'feature')} to {self._path}")


def _described(whole: Chunk, describer: Describer) -> Iterator[tuple[Chunk, Any]]:
    size = max(1, _DENSE_CELLS // max(describer.n_dense, 1))
    features = describer.describe(whole.batch) if describer.reads.at_once else None
    for start in range(0, whole.size, size):
        chunk = whole.take(rows := slice(start, start + size))
        yield chunk, describer.describe(chunk.batch) if features is None else features[rows]


def _in_one_piece(column: Any) -> pa.Array:
    if isinstance(column, np.ndarray):  # of files that typed it differently
        return pa.array(list(map(str, column)))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
