"""Data files as a driver: their rows in the batches that a spec or a transformer reads."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from countwise.cli.console import progress, say
from countwise.cli.flags import ReadFlags, given
from countwise.columns.codes import ids_of
from countwise.columns.sampling import joined, sample_of
from countwise.columns.times import Clock, Tick, read_times
from countwise.core.arrays import Array
from countwise.core.messages import Message, message_of
from countwise.core.threads import read_ahead, thread_count
from countwise.io.options import REMEMBERED, ReadOptions
from countwise.io.read.data_files import Column, DataFiles, FileBatch, Role
from countwise.io.read.source import in_batches
from countwise.io.repeats.deduplication import Deduplicator
from countwise.io.repeats.filtering import ReadAgain
from countwise.protocol import Batch, InputSchema, Spec, Table

_Result = TypeVar("_Result")
_PIECES_AHEAD = 6  # of about 4 MB each
_ROW_IN_BATCH = re.compile(r" in row (\d+)")


class Chunk(NamedTuple):
    batch: Batch
    extras: dict[Column, Any]  # what is copied to the output
    files: Array  # of each row, as a position in `DataFiles.paths`
    rows: Array  # the number of each row in its file

    @property
    def size(self) -> int:
        return len(self.rows)

    def take(self, rows: slice) -> "Chunk":
        def cut(item: Any) -> Any:
            if isinstance(item, dict):
                return {name: column[rows] for name, column in item.items()}
            return item if isinstance(item, int | None) else item[rows]

        batch = Batch(*map(cut, self.batch._replace(place_of=None)))
        return Chunk(batch, *map(cut, self[1:]))


def open_files(
    patterns: Sequence[str], flags: ReadFlags, remembered: Mapping[str, Any] = {}
) -> DataFiles:
    """`remembered` are the file settings of a model. A flag takes the place of its setting."""
    settings = {name: remembered[name] for name in REMEMBERED if name in remembered}
    return DataFiles(patterns, ReadOptions(**settings | given(flags)))


class FileRows:
    """The rows of data files. A `dedup` leaves out those that the model has."""

    labels_are_typed = False

    def __init__(
        self,
        files: DataFiles,
        label: str | None = None,
        weight: str | None = None,
        group: str | None = None,
        time: str | None = None,
        dedup: Deduplicator | None = None,
    ) -> None:
        self.files, self._label, self._weight = files, label, weight
        self._group, self._time, self.dedup = group, time, dedup
        self.n_rows = 0

    @property
    def columns(self) -> list[str]:
        return self.files.names

    def labels(self) -> None:
        return None

    def in_order(self, time: str) -> bool:
        """It reads the column, as far as the first row that is out of order."""
        clock, last = None, None
        for chunk in self._times(time):
            ticks, clock = self.apply(partial(_ticks, time, clock), chunk)
            if (ticks[1:] < ticks[:-1]).any() or (last is not None and ticks[0] < last):
                say(f"Note: the rows are not in order of {time}, so all events are held in memory.")
                return False
            last = ticks[-1]
        return True

    def any_until(self, time: str, clock: Clock, last: Tick) -> bool:
        """Whether a row has this time or an earlier one."""
        ticks = (_ticks(time, clock, chunk.batch)[0] for chunk in self._times(time))
        return any((some <= last).any() for some in ticks)

    def holds_lists(self, name: str) -> bool:
        return self.files.holds_lists(name)

    def sample(self, input_schema: InputSchema, n: int, seed: int) -> Batch | None:
        names = list(input_schema.columns)
        return self._without_repeats(
            lambda chunks: sample_of((chunk.batch for chunk in chunks), names, n, seed),
            input_schema,
            "Sampling",
        )

    def count(self, spec: Spec) -> Table:
        """The table of the rows that are new, which remembers them."""

        def add_up(chunks: Iterator[Chunk]) -> Table:
            table = spec.empty()
            additions = ((chunk, self.apply(spec.addition, chunk)) for chunk in chunks)
            for chunk, add in read_ahead(additions, thread_count(-1)):
                with self._naming_row(spec.count, chunk):
                    add(table)
            return table

        table = self._without_repeats(add_up, spec.input_schema, "Counting")
        table.remember(self.dedup.new_batches() if self.dedup else ())
        return table

    def chunks(
        self, input_schema: InputSchema, activity: str, extras: Sequence[Column] = ()
    ) -> Iterator[Chunk]:
        wanted = [*self._features(input_schema).items(), *self._outcomes(input_schema).values()]
        wanted, self.n_rows = list(dict.fromkeys([*wanted, *extras])), 0
        with progress(activity, self.files.rows_hint) as advance:
            batches = self._batches(wanted, input_schema.classes)
            batches = read_ahead(batches, thread_count(-1), _PIECES_AHEAD)
            groups = [list(batches)] if input_schema.at_once else _within_files(batches)
            for group in filter(None, groups):
                chunk = self._chunk(group, wanted, input_schema, extras)
                yield chunk
                self.n_rows += chunk.size
                advance(chunk.size)
        for note in self.files.new_notes():
            say(f"Note: {note}")

    def apply(self, work: Callable[[Batch], _Result], chunk: Chunk) -> _Result:
        """`work(chunk.batch)`. An error about one row is given that row's file and number."""
        with self._naming_row(work, chunk):
            return work(chunk.batch)

    @contextmanager
    def _naming_row(self, work: Callable[[Batch], Any], chunk: Chunk) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if named := _ROW_IN_BATCH.search(str(error)):
                row, cause = int(named[1]), error
            else:
                row, cause = _faulty_row(work, chunk) or (chunk.size, error)
            if row >= chunk.size:
                raise
            place = self.files.place(self.files.paths[chunk.files[row]], chunk.rows[row])
            raise ValueError(Message(f"{place}: ", _without_row(message_of(cause)))) from error

    def _without_repeats(
        self, use: Callable[[Iterator[Chunk]], _Result], input_schema: InputSchema, activity: str
    ) -> _Result:
        if self.dedup is not None:
            outcomes = self._outcomes(input_schema)
            hashed = [outcomes[f] for f in ("y", "weights") if f in outcomes and "y" in outcomes]
            self.dedup.attach(self.files, input_schema.columns, hashed, [self._label, self._weight])
        while True:
            with suppress(ReadAgain):
                return use(self.chunks(input_schema, activity))

    def _batches(self, wanted: list[Column], classes: Sequence[Any]) -> Iterator[FileBatch]:
        return (self.dedup or self.files).file_batches(wanted, classes)

    def _times(self, time: str) -> Iterator[Chunk]:
        wanted: list[Column] = [(time, "time")]
        for batch in self.files.file_batches(wanted):
            yield self._chunk([batch], wanted, InputSchema({time: "time"}), ())

    def _outcomes(self, input_schema: InputSchema) -> dict[str, Column]:
        """The columns that go into a batch beside X."""
        if input_schema.target is None:
            return {}
        if self._label in input_schema.columns:
            raise ValueError(f"The label {self._label!r} is a feature too, so it would leak.")
        if self._weight is not None and self._weight in (*input_schema.columns, self._label):
            raise ValueError(f"The weight {self._weight!r} cannot be a feature or the label too.")
        roles: dict[str, tuple[str | None, Role]] = {
            "y": (self._label, input_schema.target),
            "weights": (self._weight, "weight"),
            "fold_ids": (self._group, "key"),
            "times": (self._time, "time"),
        }
        return {field: (name, role) for field, (name, role) in roles.items() if name is not None}

    def _features(self, input_schema: InputSchema) -> dict[str, Role]:
        names = input_schema.among(input_schema.columns if self._label is not None else ())
        return {name: input_schema.columns[name] for name in names}

    def _chunk(
        self,
        batches: list[FileBatch],
        wanted: list[Column],
        input_schema: InputSchema,
        extras: Sequence[Column],
    ) -> Chunk:
        pieces = zip(*(batch.columns for batch in batches), strict=True)
        arrays = map(_joined_column, pieces, (role for _, role in wanted))
        columns = dict(zip(wanted, arrays, strict=True))
        files = np.array([self.files.paths.index(batch.path) for batch in batches], np.int32)
        files = files.repeat([len(batch.rows) for batch in batches])
        rows = batches[0].rows if len(batches) == 1 else np.concatenate([b.rows for b in batches])
        fields = {field: columns[column] for field, column in self._outcomes(input_schema).items()}
        row_ids = np.arange(self.n_rows, self.n_rows + len(rows))
        fields["fold_ids"] = ids_of(fields["fold_ids"]) if "fold_ids" in fields else row_ids
        X = {name: columns[name, role] for name, role in self._features(input_schema).items()}

        def place_of(row: int) -> str:
            return self.files.place(self.files.paths[files[row]], rows[row])

        batch = Batch(X, n_threads=thread_count(-1), row_ids=row_ids, place_of=place_of, **fields)
        return Chunk(batch, {column: columns[column] for column in extras}, files, rows)


class FirstRows(FileRows):
    """The rows of a new model, of which there must be some."""

    def count(self, spec: Spec) -> Table:
        table = super().count(spec)
        if not self.n_rows:
            raise ValueError("There are no rows to count.")
        return table


def _within_files(batches: Iterable[FileBatch]) -> Iterator[list[FileBatch]]:
    """Pieces to be counted at once. They are of one file, and their columns of the same types."""
    for _, alike in groupby(batches, lambda batch: (batch.path, [c.type for c in batch.columns])):
        yield from in_batches(alike)


def _joined_column(pieces: Sequence[pa.Array], role: Role) -> Any:
    """Some pieces of a column of times may have needed a finer type than the others."""
    if role.endswith("time") and len(kinds := {piece.type for piece in pieces}) > 1:
        with suppress(pa.ArrowException):  # dates beside numbers, which counting will refuse
            schemas = [pa.schema([("time", kind)]) for kind in kinds]
            finest = pa.unify_schemas(schemas, promote_options="permissive")[0].type
            pieces = [piece.cast(finest, safe=pa.types.is_temporal(finest)) for piece in pieces]
    return joined(pieces)


def _ticks(time: str, clock: Clock | None, batch: Batch) -> tuple[Array, Clock]:
    return read_times(batch.X[time], time, clock)


def _faulty_row(work: Callable[[Batch], Any], chunk: Chunk) -> tuple[int, ValueError] | None:
    """Bisect a chunk for a row that fails by itself, while its neighbour does not."""

    def error_in(start: int, stop: int) -> ValueError | None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                work(chunk.take(slice(start, stop)).batch)
        except ValueError as error:
            return error
        return None

    start, stop = 0, chunk.size
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if error_in(start, middle) else (middle, stop)
    error = error_in(start, stop)
    if error is None or (start == 0 and chunk.size > 1 and error_in(1, 2)):
        return None
    return start, error


def _without_row(message: Any) -> Any:
    if isinstance(message, Message):
        return Message(*map(_without_row, message.parts))
    return _ROW_IN_BATCH.sub("", message) if type(message) is str else message
