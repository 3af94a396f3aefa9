"""Writing the features of a command to a file."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from scipy.sparse import csr_matrix

from countwise.cli.console import counted, say
from countwise.cli.destination import check_destination
from countwise.cli.flags import OutputFlags
from countwise.cli.inputs import Batch, Column
from countwise.cli.label_numbers import numbering
from countwise.cli.models import terms_of
from countwise.files.options import NUMBERED_FORMATS
from countwise.files.read.data_files import DataFiles
from countwise.files.write.features import check_output, write_features
from countwise.table import TableFeaturizer

_DENSE_CELLS = 1 << 21  # count features held at a time: many classes or crosses make rows wide


class Output:
    """Making one refuses what cannot be written, before any work is done."""

    def __init__(
        self, path: Path, flags: OutputFlags, files: DataFiles, *models: Path | None
    ) -> None:
        self._path, self._files = path, files
        self._ids: list[Column] = [(name, "id") for name in files.real_names(flags.ids or [])]
        self._format = check_output(path, flags.output_format, flags.ids or [])
        if str(path) != "-":
            check_destination(path, [*files.paths, *filter(None, models)])
        self._label: Column | None = None

    def include_label(self, model: TableFeaturizer) -> None:
        """An svmlight file starts each row with its label."""
        if self._format in NUMBERED_FORMATS and model.label is not None:
            self._label = model.label, "label"

    @property
    def columns(self) -> list[Column]:
        """What is copied from the data."""
        return [*self._ids, *filter(None, [self._label])]

    def write(
        self,
        model: TableFeaturizer,
        batches: Iterable[Batch],
        describe: Callable[[Batch], Any],
    ) -> None:
        for name, vectorizer in model.vectorizers_.items():
            terms_of(name, vectorizer)  # names a column that has no terms
        names = model.get_feature_names_out().tolist()
        n_counts = len(model.counter_.get_feature_names_out()) if model.counter_ else 0
        number = numbering(model, self._files) if self._label else None
        pieces = (
            (
                describe(batch),
                {column[0]: batch.extras[column] for column in self._ids},
                number(batch.extras[self._label]) if number and self._label else None,
            )
            for whole in batches
            for batch in whole.parts(max(1, _DENSE_CELLS // max(n_counts, 1)))
        )
        no_ids = {name: pa.array([], pa.string()) for name, _ in self._ids}
        first = next(pieces, (csr_matrix((0, len(names))), no_ids, None))
        n_terms = len(names) - n_counts
        rows = write_features(self._path, names, chain([first], pieces), self._format, n_terms)
        if str(self._path) != "-":
            say(f"Wrote {counted(rows, 'row')} of {counted(len(names), 'feature')} to {self._path}")
