"""Features for the training rows in data files: by folds, streamed, or by time, in memory."""

from typing import Any

import numpy as np
import pyarrow as pa

from countwise.batches import TwoPasses
from countwise.categorical.folded import ids_of
from countwise.cli.console import say
from countwise.cli.inputs import Batch, Column, Feed, settle_classes
from countwise.cli.outputs import Output
from countwise.core.arrays import Array
from countwise.files.read.data_files import DataFiles
from countwise.table import TableFeaturizer


def by_folds(
    template: TableFeaturizer, files: DataFiles, output: Output, group: str | None
) -> TableFeaturizer:
    groups: Column | None = None if group is None else (group, "key")
    feed = Feed(files, template, True, [*output.columns, *filter(None, [groups])])
    passes = TwoPasses(template)

    def fold_ids(batch: Batch) -> Array:
        return batch.row_numbers if groups is None else ids_of(batch.extras[groups])

    for batch in feed.batches("Counting"):
        passes.count(batch.columns, fold_ids(batch))
    if group and passes.folded and np.count_nonzero(passes.folded.counter._table.totals[:, -1]) < 2:
        raise ValueError(
            f"The values of {group!r} all fall in one fold, which leaves no rows to learn from. "
            "Pass --group a column with more values."
        )
    model = passes.fitted()
    settle_classes(model)
    output.write(
        model,
        feed.batches("Writing"),
        lambda batch: passes.describe(batch.columns, fold_ids(batch), batch.row_numbers),
    )
    return model


def by_time(model: TableFeaturizer, files: DataFiles, output: Output, time: str) -> TableFeaturizer:
    say("Note: --time puts the rows in order, so they are all held in memory.")
    times: Column = (time, "time")
    feed = Feed(files, model, True, [*output.columns, times])
    batches = list(feed.batches("Reading"))
    columns = {name: _joined([b.columns[name] for b in batches]) for name in batches[0].columns}
    features = model.fit_transform(columns, times=_joined([b.extras[times] for b in batches]))
    settle_classes(model)
    output.write(model, batches, lambda batch: features[batch.row_numbers])
    return model


def _joined(arrays: list[pa.Array]) -> Any:
    """One column from its batches, which files of different formats may have typed differently."""
    if len({array.type for array in arrays}) == 1:
        return pa.chunked_array(arrays)
    return np.array([value for array in arrays for value in array.to_pylist()], object)
