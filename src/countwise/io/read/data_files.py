"""Reading named columns from data files, in batches."""

import copy
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from countwise.columns.frames import holds_lists, is_text
from countwise.io.options import DATE_AND_CLOCK, PLAIN_NUMBERS, SERIAL_DAYS, UNIX_TIME, ReadOptions
from countwise.io.read.added_columns import Partitioned, with_joined_times
from countwise.io.read.delimited import Delimited, Verbatim
from countwise.io.read.header import folded
from countwise.io.read.json_lines import JsonLines
from countwise.io.read.labels import Labels
from countwise.io.read.patterns import Finder
from countwise.io.read.source import Cells, Piece, Reader, Source, contents_of, value_at
from countwise.io.read.stored_file import StoredFile, is_spark_part
from countwise.io.read.times import DateOrders, Times, format_of_digits
from countwise.io.read.values import (
    bytes_of,
    gaps_in,
    to_exact_keys,
    to_ids,
    to_keys,
    to_lists,
    to_loose_numbers,
    to_number_keys,
    to_numbers,
    to_optional_numbers,
    to_text,
    to_values,
    to_weights,
    with_gaps,
)

Role = Literal[
    "any",
    "text",
    "key",
    "exact key",
    "number key",
    "list",
    "label",
    "optional label",
    "number",
    "optional number",
    "loose number",
    "weight",
    "time",
    "optional time",
    "id",
    "verbatim",
]
Column = tuple[str, Role]

# What programs write for a missing value. NA may be a class, so `Labels` has to judge that one.
_NO_LABEL = ["", "NaN", "nan", "NaT", "<NA>", "\\N", "#N/A", "NULL"]
_NO_TIME = [*_NO_LABEL, "NA", "N/A", "null", "None"]

# How the name of a feature goes on from that of its column. Only countwise writes such names.
_FEATURE_SUFFIX = r"_(Class\d{3}_|IsBackoff$|LogCount$|Since(Last|First)$|Total_(\d|all$))"

# Each is imported when a file needs it.
_READERS = {
    "csv": "delimited:Delimited",
    "tsv": "delimited:Delimited",
    "parquet": "parquet:Parquet",
    "jsonl": "json_lines:JsonLines",
    "excel": "workbooks.workbook:Workbook",
    "texts": "text_folder:TextFolder",
}


class FileBatch(NamedTuple):
    """Some rows of one file, with the numbers by which messages name them."""

    path: Path
    rows: NDArray[np.int64]
    columns: list[pa.Array]

    def filter(self, keep: NDArray[np.bool_]) -> "FileBatch":
        return FileBatch(self.path, self.rows[keep], [c.filter(keep) for c in self.columns])


class DataFiles:
    """Files, given as paths, globs, folders or `-`, that are read as one table.

    Each file may have its own format and order of columns. `notes` collects what the user should
    hear, such as rows that were skipped; it is complete once the batches have been read.
    """

    def __init__(self, patterns: Sequence[str], options: ReadOptions) -> None:
        self.options = options
        self.notes: list[str] = []
        self._told: set[str] = set()
        files: dict[Path, StoredFile] = {}
        finder = Finder(options)
        for file in (file for pattern in patterns for file in finder.expand(pattern)):
            if files.setdefault(file.path.resolve(), file) is not file:
                self._note(f"{file.path} is named more than once and was read once.")
        if finder.left_out:
            first, *others = finder.left_out
            more = f" and {len(others):,} more" * bool(others)
            self._note(f"left out {first}{more}, which Spark has not committed or has replaced.")
        if not files:
            why = "".join(f"The command {note} " for note in self.notes)
            raise ValueError(f"{why}Name at least one data file.")
        self.date_orders = DateOrders(options.date_orders)
        self._unscanned: set[str] = set()  # time columns that `date_orders` has yet to see whole
        self._time_columns: set[str] = set()
        self._files = {file.path: file for file in files.values()}
        self.paths = list(self._files)
        self._sources: dict[tuple[Path, frozenset[str], bool], Source] = {}
        self._reader = Reader()
        self._part_fields: dict[frozenset[str], list[str]] = {}
        self._digests: dict[Path | Source, str] = {}
        self.binned: Collection[str] = ()  # the columns of keys that must be numbers
        self._wanted: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        """The columns of the first file."""
        return [name for name in self._open(self.paths[0]).names if name]

    @property
    def verbatim_names(self) -> list[str]:
        """As `names`, with the spaces and line ends that a CSV header holds."""
        return [name for name in self._open(self.paths[0], verbatim=True).names if name]

    def only(self, paths: Iterable[Path]) -> "DataFiles":
        """Some of the files, or none. They share their notes and what was found out about them."""
        some, chosen = copy.copy(self), set(paths)
        some.paths = [path for path in self.paths if path in chosen]
        return some

    def checksum(self, path: Path) -> str:
        """The SHA-256 of the file's table, the same under another name or compression.

        The columns that were last asked for choose the sheet of a workbook.
        """
        file = self._files[path]
        table = self._open(path) if file.format in ("excel", "texts") else path
        if table not in self._digests:
            digest = hashlib.sha256()
            for block in table.contents() if isinstance(table, Source) else contents_of(file):
                digest.update(block)
            if file.partitions:
                digest.update(json.dumps(file.partitions, sort_keys=True).encode())
            self._digests[table] = f"sha256:{digest.hexdigest()}"
        return self._digests[table]

    def real_names(self, names: Sequence[str]) -> list[str]:
        """The names as the first file spells them."""
        self._wanted |= frozenset(names)
        source = self._open(self.paths[0])
        try:
            return [source.names[source.position(name)] for name in names]
        except ValueError:
            self._wanted -= frozenset(names)
            raise

    def has(self, name: str) -> bool:
        """Whether the first file has this column."""
        try:
            return bool(self.real_names([name]))
        except ValueError:
            return False

    def all_have(self, name: str) -> bool:
        """Whether every file has this column."""
        return all(folded(name) in map(folded, self._open(path).names) for path in self.paths)

    def holds_lists(self, name: str) -> bool:
        """Whether some file has lists in this column. Another may have only nulls."""
        self.real_names([name])
        types = (source.type(source.position(name)) for source in map(self._open, self.paths))
        return any(holds_lists(pa.nulls(0, kind)) for kind in types)

    def check_times(self, time: str, label_time: str | None, need_dates: bool) -> None:
        """Refuse times that are numbers if they look like dates, or if dates are needed."""
        columns: list[Column] = [(time, "time")]
        columns += [(label_time, "optional time")] if label_time and self.has(label_time) else []
        batch = next(self.file_batches(columns), None)
        if batch is None or self.options.time_format or pa.types.is_temporal(batch.columns[0].type):
            return
        first = f"{batch.columns[0][0].as_py():.15g}"
        if layout := format_of_digits(batch.columns[0]):
            problem = (
                f"{first} may be a date or a plain number. Pass --time-format {layout} for dates, "
                f"or --time-format {PLAIN_NUMBERS}."
            )
        elif need_dates:
            problem = (
                f"the times are numbers such as {first}, and windows such as 7d need dates. Pass "
                f"--time-format {UNIX_TIME} for Unix times, --time-format {SERIAL_DAYS} for a "
                "spreadsheet's days, or a format such as %y%m%d. If they are plain numbers, give "
                "plain numbers as windows too, as in --window 7."
            )
        else:
            return
        raise ValueError(f"{self.place(batch.path, batch.rows[0])}, column {time!r}: {problem}")

    def is_parquet(self, path: Path) -> bool:
        return self._files[path].format == "parquet"

    def rows_hint(self) -> int | None:
        """About how many rows the files hold, or None if only reading them can tell."""
        hints = [self._open(path).rows_hint() for path in self.paths]
        return None if None in hints else sum(hint or 0 for hint in hints)

    def batches(
        self, columns: Sequence[Column], known_labels: Iterable[object] = ()
    ) -> Iterator[list[pa.Array]]:
        """Yield one array per column, for the next rows of one file. No batch is empty.

        Labels, numbers, weights and times are never missing unless optional. `known_labels` are a
        model's classes, whose spelling the labels must share. Every file's header is checked
        before this returns.
        """
        return (batch.columns for batch in self.file_batches(columns, known_labels))

    def file_batches(
        self,
        columns: Sequence[Column],
        known_labels: Iterable[object] = (),
        unwanted: Collection[Path] = (),
    ) -> Iterator[FileBatch]:
        """As `batches`, with each row's place. A file is read until it is among `unwanted`."""
        if not columns:
            raise ValueError("Name at least one column to read.")
        if not self._wanted >= (names := frozenset(name for name, _ in columns)):
            self._wanted = names
        verbatim = any(role == "verbatim" for _, role in columns)
        sources = [self._open(path, verbatim) for path in self.paths]
        _refuse_feature_files(sources, self._wanted)
        specs = [(source, [source.position(name) for name, _ in columns]) for source in sources]
        self._note(*(note for source in sources for note in source.notes))
        times = {name for name, role in columns if role in ("time", "optional time")}
        self._unscanned |= times - self._time_columns
        self._time_columns |= times
        known = list(known_labels)
        converters = [
            _converter(
                "number key" if name in self.binned and role.endswith("key") else role,
                known,
                {source.type(at[i]) for source, at in specs},
                Times(self.date_orders, self._unscanned_times),
            )
            for i, (name, role) in enumerate(columns)
        ]
        needed = [i for i, (_, role) in enumerate(columns) if role == "time"]
        needed *= self.options.skip_missing_times
        return (
            batch
            for source, at in specs
            if source.path not in unwanted
            for batch in takewhile(
                lambda batch: batch.path not in unwanted, self._read(source, at, converters, needed)
            )
        )

    def first_cells(self, path: Path) -> dict[str, object]:
        """All cells of a file's first row, by their columns."""
        source = self._open(path)
        return dict(zip(source.names, source.first_row(), strict=True))

    def cells_at(self, path: Path, rows: Collection[int]) -> dict[int, dict[str, object]]:
        """All cells of the rows with these numbers. It reads every column, as far as the last."""
        source = self._open(path)
        positions = [i for i, name in enumerate(source.names) if name]
        found: dict[int, dict[str, object]] = {row: {} for row in rows}
        with suppress(ValueError):  # a fault in a column that nothing else needs
            for piece in source.pieces(positions):
                for index in np.flatnonzero(np.isin(piece.rows, list(rows))).tolist():
                    for at, column in zip(positions, piece.columns, strict=True):
                        found[piece.rows[index]][source.names[at]] = value_at(column, index)
                if len(piece.rows) and piece.rows[-1] >= max(rows):
                    break
        return found

    def new_notes(self) -> list[str]:
        """The notes that this has not returned before."""
        new = [note for note in dict.fromkeys(self.notes) if note not in self._told]
        self._told.update(new)
        return new

    def place(self, path: Path, row: int) -> str:
        """A row as messages name it."""
        return f"{path}, {self._open(path).unit} {row}"

    def _unscanned_times(self) -> Iterator[pa.Array]:
        names, self._unscanned = set(map(folded, self._unscanned)), set()
        for source in map(self._open, self._files if names else ()):
            named = (i for i, name in enumerate(source.names) if folded(name) in names)
            if positions := [i for i in named if is_text(source.type(i))]:
                yield from (
                    column for piece in source.pieces(positions) for column in piece.columns
                )

    def _read(
        self,
        source: Source,
        positions: list[int],
        converters: list[Callable[[Cells], pa.Array]],
        needed: list[int],
    ) -> Iterator[FileBatch]:
        """`needed` are the time columns without which a row is left out."""
        distinct = list(dict.fromkeys(positions))
        rows = empty_rows = untimed = 0
        for piece in self._reader.pieces(source, distinct):
            empty_rows += piece.empty_rows
            for i in needed:
                is_gap = gaps_in(piece.columns[distinct.index(positions[i])], _NO_TIME)
                keep, untimed = ~is_gap.to_numpy(zero_copy_only=False), untimed + is_gap.true_count
                piece = Piece([column.filter(keep) for column in piece.columns], piece.rows[keep])
            rows += len(piece.rows)
            if not len(piece.rows):
                continue
            cells = {
                at: Cells(column, source.names[at], source, piece.rows)
                for at, column in zip(distinct, piece.columns, strict=True)
            }
            if source.is_sheet:
                _refuse_second_header(list(cells.values()))
            arrays = [convert(cells[at]) for at, convert in zip(positions, converters, strict=True)]
            yield FileBatch(source.path, piece.rows, arrays)
        self._note(*source.notes)
        for n, what in ((empty_rows, "empty row{}"), (untimed, "row{} without a time")):
            if n:
                self._note(f"{source.path}: skipped {n:,} {what.format('s' * (n > 1))}.")
        if not rows:
            self._note(f"{source.path} has no rows.")

    def _open(self, path: Path, verbatim: bool = False) -> Source:
        key = (path, self._wanted, verbatim)
        if key not in self._sources:
            file = self._files[path]
            reader = resolve_name(f"countwise.io.read.{_READERS[file.format]}")
            reader = Verbatim if verbatim and reader is Delimited else reader
            source = reader(file, self.options, self._wanted_in(file))
            if isinstance(source, JsonLines) and is_spark_part(path):
                source.expect(self._fields_of_parts())
            if file.partitions and not verbatim:
                source = Partitioned(source)
            self._sources[key] = with_joined_times(source, sorted(self._wanted))
        return self._sources[key]

    def _wanted_in(self, file: StoredFile) -> list[str]:
        in_path = set(map(folded, file.partitions))
        parts = {part for name in self._wanted for part in name.split(DATE_AND_CLOCK)}
        return sorted(name for name in parts if folded(name) not in in_path)

    def _fields_of_parts(self) -> list[str]:
        """Spark writes no nulls in JSON, so a column may be absent from a whole part."""
        if self._wanted not in self._part_fields:
            parts = [
                f for f in self._files.values() if f.format == "jsonl" and is_spark_part(f.path)
            ]
            sources = (JsonLines(file, self.options, self._wanted_in(file)) for file in parts)
            fields = {folded(name): name for source in sources for name in source.names}
            self._part_fields[self._wanted] = list(fields.values())
        return self._part_fields[self._wanted]

    def _note(self, *notes: str) -> None:
        self.notes.extend([note for note in dict.fromkeys(notes) if note not in self.notes])


def _converter(
    role: Role, known_labels: list[object], types: set[pa.DataType], times: Times
) -> Callable[[Cells], pa.Array]:
    converters: dict[Role, Callable[[Cells], pa.Array]] = {
        "verbatim": attrgetter("values"),
        "any": lambda cells: (
            cells.values if pa.types.is_nested(cells.values.type) else to_values(cells)
        ),
        "text": to_text,
        "key": to_keys,
        "exact key": to_exact_keys,
        "number key": to_number_keys,
        "list": to_lists,
        "label": Labels(known_labels),
        "number": to_numbers,
        "optional number": to_optional_numbers,
        "loose number": to_loose_numbers,
        "weight": to_weights,
        "time": times,
        # An id becomes one column of the output, so it needs one type in all files.
        "id": to_ids if len(types) > 1 or any(map(is_text, types)) else attrgetter("values"),
    }
    gaps = [word for word in _NO_LABEL if word not in known_labels]
    converters["optional label"] = partial(with_gaps, converters["label"], gaps)
    converters["optional time"] = partial(with_gaps, converters["time"], _NO_TIME)
    return converters[role]


def _refuse_feature_files(sources: list[Source], wanted: Collection[str]) -> None:
    """Features that were written into a folder of data must not come back as more data."""
    if len(sources) < 2:
        return
    of_terms = "|".join(f"{re.escape(name)}__(?!c$)" for name in wanted)
    is_feature = re.compile(f"^(term_indices$|{of_terms})|.{_FEATURE_SUFFIX}").search
    features = [next(filter(is_feature, source.names), None) for source in sources]
    for source, name in zip(sources, features, strict=True):
        if name and None in features:
            raise ValueError(
                f"{source.path} holds features, such as {name!r}, and the other files hold data. "
                "Move it out of their folder, or name the data files alone."
            )


def _refuse_second_header(columns: list[Cells]) -> None:
    """Files that were joined end to end have their headers among the rows."""
    if len(columns) < 2:
        return
    shortest = min(columns, key=lambda cells: cells.values.nbytes)
    if shortest.name.encode() not in bytes_of(shortest.values).tobytes():
        return
    same = pc.ends_with(columns[0].values, columns[0].name)  # a byte-order mark may lead
    for cells in columns[1:]:
        if not same.true_count:
            return
        same = pc.and_(same, pc.ends_with(cells.values, cells.name))
    for index in pc.indices_nonzero(same).to_pylist():
        if all(c.values[index].as_py().lstrip("\ufeff ") == c.name for c in columns):
            raise columns[0].error(
                index, "this row repeats the header. Delete it, or name the files one by one."
            )
