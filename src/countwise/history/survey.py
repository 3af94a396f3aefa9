"""The first pass over training rows whose history is not kept.

The second pass counts the events as it gives them their features. So this one only has to settle
the columns, and to say what it saw: it reads nothing but times and labels.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from countwise.history.events import Events
from countwise.history.history import Compacted
from countwise.history.reader import Reader
from countwise.history.spec import HistorySpec, frame_of, labels_in
from countwise.history.table import HistoryTable, RowBatch
from countwise.protocol import Batch, Change, InputSchema

TIMES_FOR_A_STEP = 10_000  # so many different ones show whether times go in steps


@dataclass(frozen=True)
class Survey(HistorySpec):
    """For rows in time order. Its table holds an event without keys for each of the first times."""

    compares_rows: bool = True  # whether the driver needs all columns, to find repeated rows

    @property
    def input_schema(self) -> InputSchema:
        whole, times = super().input_schema, (self.schema.time, self.schema.label_time)
        columns = {n: role for n, role in whole.columns.items() if self.compares_rows or n in times}
        return whole._replace(columns=columns)

    def addition(self, batch: Batch) -> Callable[[HistoryTable], None]:
        reader = Reader(frame := frame_of(batch), self.schema, 1)
        reader.place_of = batch.place_of
        rows = reader.times_and_labels(labels_in(frame, batch, self.recipe), self.labelling)
        times, is_labelled = rows.events.times, rows.events.is_labelled

        def add(table: HistoryTable) -> None:
            n_wanted = TIMES_FOR_A_STEP - table.history.size
            held = np.flatnonzero(np.append(True, times[1:] > times[:-1]))[:n_wanted]
            some = rows._replace(events=Events(*(column[held] for column in rows.events)))
            table.add(RowBatch(self, [some]), Change("update"))  # type: ignore[arg-type]
            n_labels = int(np.count_nonzero(is_labelled) - np.count_nonzero(is_labelled[held]))
            others = Compacted(len(times) - len(held), n_labels, times.item(0), times.item(-1))
            table.history.compacted = table.history.compacted.together(others)

        return add
