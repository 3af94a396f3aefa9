"""Training features by shuffling and sorting, so that no task holds more than its windows.

Each key set is a stage, in which all rows of a key meet in time order. A key with half the rows
makes one task longer, but not larger. A lookup is a stage too: a row goes by its payer as a query,
and a copy of it goes by its payee as an event.

The prior needs all labels, so the first stage cuts time into slices. A row goes to the slice of
its time, and each label goes as a note to the slice in which it became known. Each batch also
notes for every slice how many of its labels were known before that slice began:

    slices start at 0 and 10; labels known at 4, 12 and 15
    slice 0 gets the note (4: 1); slice 1 gets (its start: 1), (12: 1) and (15: 1)
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from countwise.columns.key_sets import KeySet
from countwise.columns.times import Tick
from countwise.core.arrays import Array
from countwise.history.aggregates.superseded import LABEL, OTHER_TIME
from countwise.history.features import Layout, prior_writer
from countwise.history.history import History
from countwise.history.index import Stream
from countwise.history.rows import Rows
from countwise.history.spec import HistorySpec, InOrder
from countwise.history.updates import update_of
from countwise.kernels.calls import Calls
from countwise.kernels.hashing import hashes_of
from countwise.protocol import Batch, Records, ShufflePlan

_N_SLICES = 512
_KEY_SEED = 2
_BEFORE_ALL = np.iinfo(np.int64).min


class HistoryShufflePlan(ShufflePlan):
    """A row carries its prior, and then the features of one stage after another."""

    def __init__(self, spec: HistorySpec, period: tuple[Tick, Tick]) -> None:
        self._spec, self._period, self._classes = spec, period, spec.new_table().classes
        layout = Layout(spec.schema, spec.recipe, self._classes)
        self._n_priors, self._first = layout.n_priors, int(layout.n_priors > 0)
        # For each stage, the columns by which rows meet and the key set whose history they get.
        stages: dict[tuple[KeySet, int], list[str]] = {}
        for source in (source for source in layout.sources if source.features):
            names = stages.setdefault((source.columns, source.key_set), [])
            names += (f"{source.name}_{feature.ending}" for feature in source.features)
        self._stages, carried = list(stages), [name for names in stages.values() for name in names]
        self._columns = self._n_priors + np.array(list(map(carried.index, layout.names)))

    @property
    def n_stages(self) -> int:
        return self._first + len(self._stages)

    def has_copies(self, stage: int) -> bool:
        if stage < self._first:
            return False
        columns, key_set = self._stages[stage - self._first]
        return columns != self._spec.schema.key_sets[key_set]

    def dealt(self, batch: Batch) -> list[Records]:
        reader, read = self._spec.read(batch)
        events, key_sets = read.events, self._spec.schema.key_sets
        own = read.encoded
        looked_up = [(columns, i) for columns, i in self._stages if columns != key_sets[i]]
        keys = [reader.keys([s[0]])[0] if s in looked_up else own[s[1]] for s in self._stages]
        keys += [own[key_set] for _, key_set in looked_up]
        # Rows without a key have no history to meet for, and may be many, so they go anywhere.
        groups = [
            np.where(
                codes < 0,
                np.arange(events.size) % _N_SLICES,
                np.append(hashes_of(some, _KEY_SEED), 0)[codes],
            )
            for codes, some in keys
        ]
        rows = Records(np.array(groups), _sortable(events.times), np.empty((events.size, 0)))
        if not self._n_priors:
            return [rows]
        notes = self._notes(read, 1 + len(groups))
        carried = np.zeros((events.size, notes.carried.shape[1]))
        return [
            Records(np.array([self._slices(events.times), *groups]), rows.times, carried),
            notes,
        ]

    def runner(self, stage: int) -> Callable[[Batch, Records], Array]:
        if stage < self._first:
            return _RunningPrior(self._classes is None, self._n_priors).of
        spec = self._spec_of(*self._stages[stage - self._first])
        in_order, n_priors = InOrder(spec), Layout(spec.schema, spec.recipe, self._classes).n_priors

        def run(batch: Batch, records: Records) -> Array:
            events = np.flatnonzero(records.is_note) if self.has_copies(stage) else None
            features = in_order.transform_batch(batch, records.carried[:, :n_priors].copy(), events)
            carried = np.hstack([records.carried, features])
            return carried[:, self._columns] if stage == self.n_stages - 1 else carried

        return run

    def is_grouped(self, stage: int) -> bool:
        return stage < self._first

    def _spec_of(self, columns: KeySet, key_set: int) -> HistorySpec:
        """That of one stage."""
        schema, recipe = self._spec.schema, self._spec.recipe
        key = schema.key_sets[key_set]
        own = (key,) if columns == key else ()
        recipe = recipe._replace(
            key_sets=own if key in recipe.key_sets else (),
            lookups=() if own else ((*columns, *key),),  # type: ignore[arg-type]
            categories=recipe.categories._replace(
                key_sets=own if key in recipe.categories.key_sets else ()
            ),
        )
        return replace(self._spec, schema=schema._replace(key_sets=(key,)), recipe=recipe)

    def _notes(self, rows: Rows, n_groups: int) -> Records:
        """Each is a change in the count of each class, or in a numeric target's count and sum."""
        history = History.empty(self._spec.schema, rows.clock, self._classes)
        history.apply(update_of(history, rows))
        has_corrections = history.schema.label_time is not None
        lines = history.timelines([Stream.PRIOR, Stream.PRIOR_SUPERSEDED][: 1 + has_corrections])
        final, *superseded = (line.all_entries(stream, 0) for stream, line in lines.items())
        known, signs = final.times, np.ones(final.size)
        labels = final.series if self._classes else final.values[:, 0]
        for _, times, values in superseded:
            known, labels = np.append(known, times), np.append(labels, values[:, LABEL])
            signs = np.append(
                signs, np.where(times < values.view(times.dtype)[:, OTHER_TIME], 1, -1)
            )
        times, note_of = np.unique(known, return_inverse=True)
        if self._classes is None:
            totals = np.column_stack(
                [np.bincount(note_of, w, len(times)) for w in (signs, signs * labels)]
            )
        else:
            width = len(self._classes)
            totals = np.bincount(
                note_of * width + labels.astype(np.intp), signs, len(times) * width
            )
            totals = totals.reshape(-1, width)
        slices, every_slice = self._slices(times), np.arange(_N_SLICES)
        running = np.vstack([np.zeros(totals.shape[1]), totals.cumsum(axis=0)])
        return Records(
            np.tile(np.concatenate([every_slice, slices]), (n_groups, 1)),
            np.concatenate([np.full(_N_SLICES, _BEFORE_ALL), _sortable(times)]),
            np.vstack([running[slices.searchsorted(every_slice)], totals]),
        )

    def _slices(self, times: Array) -> Array:
        first, last = self._period
        share = (times.astype(np.float64) - first) / (float(last - first) or 1)
        return (share * _N_SLICES).clip(0, _N_SLICES - 1).astype(np.int64)


class _RunningPrior:
    """Sums the notes of each slice. A row comes before the notes of its own time."""

    def __init__(self, is_numeric: bool, n_priors: int) -> None:
        self._is_numeric, self._n_priors = is_numeric, n_priors
        self._slice, self._known = -1, np.zeros(1)

    def of(self, _: Batch, records: Records) -> Array:
        slices, known = records.groups[0], records.carried.copy()
        if slices[0] == self._slice:
            known[0] += self._known
        for of_slice in np.split(known, np.flatnonzero(np.diff(slices)) + 1):
            np.cumsum(of_slice, axis=0, out=of_slice)
        self._slice, self._known = slices[-1], known[-1].copy()
        priors = np.empty((self._n_priors, len(known)))
        Calls([prior_writer(np.ascontiguousarray(known.T), self._is_numeric, priors)]).run()
        return priors.T


def _sortable(times: Array) -> Array:
    """Integers in the order of the times."""
    if times.dtype.kind == "i":
        return times
    bits = np.abs(times).view(np.int64)
    return np.where(times < 0, -bits, bits)
