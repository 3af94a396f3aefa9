"""Writing the features of a command to a file."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from countwise.cli._console import counted, say
from countwise.cli._feeding import Batch, Column, label_numbers
from countwise.cli._models import check_destination
from countwise.cli._options import OutputFlags
from countwise.files.reading import DataFiles
from countwise.files.writing import check_output, write_features
from countwise.table import TableFeaturizer


class Output:
    """Making one refuses what cannot be written, before any work is done."""

    def __init__(
        self, path: Path, flags: OutputFlags, files: DataFiles, *models: Path | None
    ) -> None:
        self._path = path
        self._ids: list[Column] = [(name, "id") for name in files.real_names(flags.ids or [])]
        self.format = check_output(path, flags.output_format, flags.ids or [])
        check_destination(path, [*files.paths, *filter(None, models)])
        self.label: Column | None = None

    def include_label(self, model: TableFeaturizer, numeric: bool) -> None:
        """An svmlight file starts each row with its label."""
        if self.format == "svmlight" and model.label is not None:
            self.label = model.label, "number" if numeric else "label"

    @property
    def columns(self) -> list[Column]:
        """What is copied from the data."""
        return [*self._ids, *filter(None, [self.label])]

    def write(
        self,
        model: TableFeaturizer,
        batches: Iterable[Batch],
        describe: Callable[[Batch], Any],
        classes: Sequence[Any],
    ) -> None:
        names = model.get_feature_names_out().tolist()
        n_counts = len(model.counter_.get_feature_names_out()) if model.counter_ else 0
        pieces = (
            (
                describe(batch),
                {column[0]: batch.extras[column] for column in self._ids},
                label_numbers(batch.extras[self.label], classes) if self.label else None,
            )
            for batch in batches
        )
        rows = write_features(self._path, names, pieces, self.format, len(names) - n_counts)
        if str(self._path) != "-":
            say(f"Wrote {counted(rows, 'row')} of {counted(len(names), 'feature')} to {self._path}")
