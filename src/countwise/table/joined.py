"""Several models over the columns of one frame, as one spec, one table and one transformer."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads `sparse` on first use, which a job without text never reaches
from typing_extensions import Self

from countwise.columns.frames import Frame, named_columns, values_at
from countwise.core.arrays import Array
from countwise.core.findings import Finding
from countwise.core.locking import Step, run
from countwise.core.messages import Message, message_of
from countwise.definitions.scaling import Scaling
from countwise.features import Features, is_sparse
from countwise.protocol import (
    Batch,
    Change,
    DriftMonitor,
    InputSchema,
    Role,
    Section,
    Spec,
    Table,
    Transformer,
    require_same,
)
from countwise.table.kinds import PartId
from countwise.table.roles import Roles

_READ_FROM_KEYS = ("optional number", "loose number")  # where another part needs those


class JoinedTable(Table):
    """A view of its parts. They keep all the state, and share one lock."""

    def __init__(
        self, parts: Mapping[PartId, Table], settings: Mapping[str, Any], roles: Roles | None = None
    ) -> None:
        self.parts, self._settings, self.roles = parts, settings, roles
        self.lock = next(iter(parts.values())).lock
        for part in parts.values():
            part.lock = self.lock

    @property
    def settings(self) -> Mapping[str, Any]:
        return self._settings

    @property
    def n_rows(self) -> float:
        return max(part.n_rows for part in self.parts.values())

    def add_origin(self, origin: str) -> None:
        for part in self.parts.values():
            part.add_origin(origin)

    @property
    def batches(self) -> Mapping[str, str | None]:
        return ChainMap(*(part.batches for part in self.parts.values()))  # type: ignore[arg-type]

    def remember(self, batches: Iterable[str]) -> None:
        batches = batches if isinstance(batches, Mapping) else list(batches)
        for part in self.parts.values():
            part.remember(batches)

    def digest(self) -> str | None:
        return "".join(part.digest() or "" for part in self.parts.values()) or None

    def sections(self) -> list[Section] | None:
        each = [part.sections() for part in self.parts.values()]
        return None if None in each else [section for some in each for section in some or ()]

    def stage(self, other: Self, change: Change) -> list[Step]:
        require_same(change.action, self.settings, other.settings)
        return self._stage_counts(other, change, None)

    @property
    def key_columns(self) -> Collection[str]:
        of_rows = (part for at, part in self.parts.items() if at.column is None)
        return [column for part in of_rows for column in part.key_columns]

    def stage_erasure(self, column: str, values: Sequence[Any]) -> list[Step]:
        holders = [part for part in self.parts.values() if column in part.key_columns]
        return [step for part in holders for step in part.stage_erasure(column, values)]

    def _stage_counts(self, other: Self, change: Change, keeper: Self | None) -> list[Step]:
        staged = (self.parts[place].stage(part, change) for place, part in other.parts.items())
        return [step for steps in staged for step in steps]


@dataclass(frozen=True)
class JoinedSpec(Spec):
    parts: Mapping[PartId, Spec]
    settings: Mapping[str, Any]
    # The rows of a batch that count for the parts which have no event ids, or None for all.
    rows_to_count: Callable[[Batch], Any] | None = None
    roles: Roles | None = None  # of a first fit, on their way to the fitted model

    @property
    def input_schema(self) -> InputSchema:
        return _joined_schema({place: part.input_schema for place, part in self.parts.items()})

    def empty(self) -> JoinedTable:
        tables = {at: part.empty() for at, part in self.parts.items()}
        return JoinedTable(tables, self.settings, self.roles)

    def count(self, batch: Batch) -> JoinedTable:
        tables = {at: self.parts[at].count(share) for at, share in self._shares(batch)}
        return JoinedTable(tables, self.settings, self.roles)

    def addition(self, batch: Batch) -> Callable[[JoinedTable], None]:
        additions = {at: self.parts[at].addition(share) for at, share in self._shares(batch)}
        return lambda table: run([partial(add, table.parts[at]) for at, add in additions.items()])

    def _shares(self, batch: Batch) -> Iterator[tuple[PartId, Batch]]:
        rows = None
        if self.rows_to_count is not None and len(self.parts) > 1:
            rows = self.rows_to_count(batch)
        for at, part in self.parts.items():
            schema = part.input_schema
            own = batch if rows is None or schema.id else _taken(batch, at, schema, rows)
            yield at, share_of(own, at, schema)


class JoinedMonitor:
    """`missing` has the share of blanks that a text had, which its counts do not tell."""

    def __init__(self, parts: Mapping[PartId, DriftMonitor], missing: Mapping[Any, float]) -> None:
        self._parts, self._missing = parts, missing
        self.input_schema = _joined_schema(
            {place: part.input_schema for place, part in parts.items()}
        )

    def add(self, batch: Batch) -> None:
        for place, part in self._parts.items():
            part.add(share_of(batch, place, part.input_schema))

    def findings(self) -> list[Finding]:
        return [
            found._replace(
                column=place.column or found.column,
                missing_before=self._missing.get(place.column, found.missing_before),
            )
            for place, part in self._parts.items()
            for found in part.findings()
        ]


class Joiner(NamedTuple):
    """How the features of the parts become one matrix."""

    is_dense: bool = False
    scaling: Scaling | None = None  # of all dense features

    def features(self, blocks: Sequence[Any]) -> Features:
        if self.scaling is None:
            return Features(blocks)
        dense = Features([block for block in blocks if not is_sparse(block)]).to_array()
        return Features([*filter(is_sparse, blocks), self.scaling.apply(dense)])

    def matrix(self, blocks: Sequence[Any]) -> Any:
        features = self.features(blocks)
        return features.to_array() if self.is_dense else features.to_csr()

    def row(self, pieces: Sequence[Any]) -> Any:
        """`matrix`, for 1-D arrays and CSR matrices of one row."""
        if self.scaling is not None:
            dense = np.concatenate([piece for piece in pieces if not is_sparse(piece)])
            pieces = [*filter(is_sparse, pieces), self.scaling.apply(dense)]
        return np.concatenate(pieces) if self.is_dense else _sparse_row(pieces)


def joined_transformer(parts: Mapping[PartId, Transformer], joiner: Joiner) -> Transformer:
    return Transformer(
        _joined_schema({place: part.input_schema for place, part in parts.items()}),
        partial(_joined, joiner.matrix, parts),
        transform_parts=partial(_joined, joiner.features, parts),
        n_sparse=sum(part.n_sparse for part in parts.values()),
        n_dense=sum(part.n_dense for part in parts.values()),
        holds_labels=any(part.holds_labels for part in parts.values()),
        shuffle_plan=next(
            (part.shuffle_plan for part in parts.values() if part.shuffle_plan), None
        ),
    )


def _joined(
    join: Callable[[list[Any]], Any], parts: Mapping[PartId, Transformer], batch: Batch
) -> Any:
    shares = ((part, share_of(batch, at, part.input_schema)) for at, part in parts.items())
    return join([block for part, share in shares for block in part.features(share).blocks])


def _taken(batch: Batch, place: PartId, input_schema: InputSchema, rows: Array) -> Batch:
    """Some rows, with just the columns that one part reads."""
    frame = frame_of(batch.X)
    if len(rows) == frame.n_rows:
        return batch
    names = [place.column] if input_schema.documents else input_schema.among(frame.names)
    X = {name: values_at(frame.column(name), rows) for name in names}
    y, weights = (None if c is None else values_at(c, rows) for c in (batch.y, batch.weights))
    return Batch(X, y, weights, batch.n_threads)


def share_of(batch: Batch, place: PartId, input_schema: InputSchema) -> Batch:
    """The batch with just the columns that one part reads."""
    frame = frame_of(batch.X)
    if input_schema.documents:
        return batch._replace(X=frame.column(place.column))
    return batch._replace(X={name: frame.column(name) for name in input_schema.among(frame.names)})


def _joined_schema(parts: Mapping[PartId, InputSchema]) -> InputSchema:
    columns: dict[str, Role] = {}
    for schema in parts.values():
        for name, role in schema.columns.items():
            if name not in columns or (role not in _READ_FROM_KEYS and columns[name] != "time"):
                columns[name] = role
    columns |= {str(at.column): "text" for at, schema in parts.items() if schema.documents}
    labelled = [schema for schema in parts.values() if schema.target]  # the strictest comes first
    labelled += [schema for schema in parts.values() if schema.classes]
    if not labelled:
        return InputSchema(columns)
    at_once = any(schema.at_once for schema in labelled)
    id = next((part.id for part in parts.values() if part.id), None)
    return labelled[0]._replace(columns=columns, documents=False, at_once=at_once, id=id)


@contextmanager
def naming_column(column: str | None) -> Iterator[None]:
    """Have an error say which text column it is about."""
    try:
        yield
    except ValueError as error:
        if column is not None:
            error.args = (Message(f"Column {column!r}: ", message_of(error)),)
        raise


def frame_of(X: Any) -> Frame:
    """A column whose label is not text is known by its `str`."""
    frame = named_columns(X, "TableFeaturizer")
    if all(type(name) is str for name in frame.names):
        return frame
    return Frame(list(map(str, frame.names)), frame.column_at, frame.n_rows)


def _sparse_row(pieces: Iterable[Any]) -> Any:
    """Join 1-D arrays and CSR matrices of one row. SciPy's `hstack` is slow at this."""
    values, columns, width = [], [], 0
    for piece in pieces:
        is_dense = isinstance(piece, np.ndarray)
        used = piece.nonzero()[0] if is_dense else piece.indices
        values.append(piece[used] if is_dense else piece.data)
        columns.append(used.astype(np.int64) + width)
        width += piece.shape[-1]
    data = np.concatenate(values)
    return scipy.sparse.csr_matrix(
        (data, np.concatenate(columns), np.array([0, len(data)])), (1, width)
    )
