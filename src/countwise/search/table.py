"""The table of a search index: the term counts of each document, under its id."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy
from typing_extensions import Self

from countwise.core.arrays import Array, inverse, offsets_of
from countwise.core.locking import Step, assign
from countwise.core.modelfile import State, require, stored
from countwise.kernels.key_sort import sorted_order
from countwise.kernels.key_table import KeyTable, encode_keys
from countwise.kernels.strings import Spans
from countwise.protocol import Batch, Change, InputSchema, Spec, Table
from countwise.text.analyzers import analysis_of, warn_of_poor_words
from countwise.text.corpus import count_corpus
from countwise.text.matrix import assemble
from countwise.text.spec import DOCUMENTS
from countwise.text.terms import check_terms, names_of

Id = int | str


class TermCounts(NamedTuple):
    """A CSR matrix of counts, with the term of each column.

    The terms are sorted. So a score is summed in one order, however its document got here.
    """

    terms: Spans
    matrix: Any

    @classmethod
    def of(cls, analyzer: Any, documents: Any, n_threads: int) -> "TermCounts":
        analysis = analysis_of(analyzer, n_threads)
        counted = count_corpus(analysis, documents, keep_rows=True)
        warn_of_poor_words(analysis)
        terms, blocks = counted.in_order(n_threads)
        return cls(terms, assemble(blocks, terms.size, np.int32, False, None, n_threads).tocsr())

    @classmethod
    def stacked(cls, pieces: Sequence["TermCounts"], rows: Array) -> "TermCounts":
        """Some rows of the pieces laid end to end, and only the terms that those rows hold."""
        terms = KeyTable()
        ids = [terms.add(piece.terms) for piece in pieces]
        order = sorted_order(terms.keys)
        column_of = inverse(order)
        parts = [
            _moved(p.matrix, column_of[i], len(terms)) for p, i in zip(pieces, ids, strict=True)
        ]
        matrix = scipy.sparse.vstack(
            [scipy.sparse.csr_matrix((0, len(terms)), dtype=np.int32), *parts], "csr"
        )
        if len(rows) < matrix.shape[0]:
            matrix = matrix[rows]
            is_used = np.bincount(matrix.indices, minlength=len(terms)) > 0
            order = order[is_used]
            matrix = _moved(matrix, np.cumsum(is_used, dtype=np.int32) - 1, len(order))
        return cls(terms.keys.take(order), matrix)


def _moved(matrix: Any, column_of: Array, width: int) -> Any:
    parts = matrix.data, column_of[matrix.indices], matrix.indptr
    return scipy.sparse.csr_matrix(parts, (matrix.shape[0], width))


class _Stored(NamedTuple):
    pieces: list[TermCounts]
    n_rows: int  # of all the pieces, with those of removed documents
    row_of: dict[Id, int]  # in the order of the rows


class DocumentTable(Table):
    """Adding appends a piece, and removing drops an id. The next reader compacts the pieces."""

    def __init__(
        self, settings: dict[str, Any], counts: TermCounts | None = None, ids: Any = None
    ) -> None:
        super().__init__()
        n_rows, self.has_default_ids = counts.matrix.shape[0] if counts else 0, ids is None
        ids = range(n_rows) if ids is None else checked_ids(ids)
        if len(ids) != n_rows:
            raise ValueError(f"There are {n_rows:,} documents and {len(ids):,} ids.")
        self._settings, self._stored = settings, _Stored([counts] if counts else [], n_rows, {})
        self._stored.row_of.update(_numbered(ids, 0))
        self.next_id = _next_id(ids)  # for a document that comes without one; never used before

    @property
    def settings(self) -> dict[str, Any]:
        return self._settings

    @property
    def n_rows(self) -> int:
        return len(self._stored.row_of)

    def sections(self) -> None:
        return None

    def ids(self) -> Array:
        ids = self._stored.row_of
        return np.fromiter(ids, object if _are_text(ids) else np.int64, len(ids))

    def counts(self) -> TermCounts:
        """The counts of the documents, in the order of `ids`."""
        pieces, n_rows, row_of = self._stored
        if len(pieces) != 1 or n_rows != len(row_of):
            pieces = [TermCounts.stacked(pieces, np.fromiter(row_of.values(), np.int64))]
            self._stored = _Stored(pieces, len(row_of), _numbered(row_of, 0))
        return pieces[0]

    def stage_removal(self, ids: Any) -> list[Step]:
        ids, row_of = checked_ids(ids), self._stored.row_of
        for absent in (id for id in ids if id not in row_of):
            raise ValueError(f"No document has the id {absent!r}. Nothing was removed.")
        return [*(partial(row_of.pop, id, None) for id in ids), assign(self, derived={})]

    def _stage_counts(self, other: Self, change: Change, keeper: Self | None) -> list[Step]:
        (pieces, n_rows, row_of), counts = self._stored, other.counts()
        ids: Collection[Id] = other._stored.row_of
        if other.has_default_ids and change.action == "update":
            ids = range(self.next_id, self.next_id + len(ids))
        if row_of and ids and _are_text(row_of) != _are_text(ids):
            raise ValueError("The ids of an index must be all strings or all integers; pass ids.")
        for taken in filter(row_of.__contains__, ids):
            raise ValueError(
                f"The index has a document with the id {taken!r} already. Remove that one first, "
                "or give each document an id of its own. Nothing was changed."
            )
        return [
            partial(row_of.update, _numbered(ids, n_rows)),
            assign(
                self,
                _stored=_Stored([*pieces, counts], n_rows + len(ids), row_of),
                next_id=max(self.next_id, other.next_id, _next_id(ids)),
            ),
        ]

    def encode(self) -> State:
        (terms, matrix), ids = self.counts(), self.ids()
        return {
            "terms": encode_keys(terms),
            "sizes": np.diff(matrix.indptr).astype(np.int64),
            "columns": matrix.indices.astype(np.int32),
            "counts": matrix.data.copy(),
            "ids": encode_keys(Spans.from_texts(ids.tolist())) if ids.dtype == object else ids,
            "next_id": self.next_id,
        }

    @classmethod
    def decode(cls, state: State, settings: dict[str, Any]) -> "DocumentTable":
        terms, sizes = KeyTable.decode(state["terms"]).keys, stored(state, "sizes", "i8", None)
        check_terms(terms)
        counts = stored(state, "counts", "i4", None)
        columns = stored(state, "columns", "i4", len(counts))
        fits = ((sizes >= 0) & (sizes <= terms.size)).all() and sizes.sum() == len(counts)
        require(fits and (counts > 0).all(), "a document has impossible counts")
        require(((columns >= 0) & (columns < terms.size)).all(), "a count has no term")
        matrix = scipy.sparse.csr_matrix(
            (counts, columns, offsets_of(sizes)), (len(sizes), terms.size)
        )
        require(matrix.has_canonical_format, "the terms of a document are out of order")
        if isinstance(state["ids"], dict):
            ids = names_of(KeyTable.decode(state["ids"]).keys)
        else:
            ids = stored(state, "ids", "i8", None)
        table = cls(settings, TermCounts(terms, matrix), ids)
        table.next_id = max(table.next_id, int(state["next_id"]))
        return table


@dataclass(frozen=True)
class DocumentSpec(Spec):
    """A batch has the documents as X, and their ids as `row_ids`."""

    analyzer: Any
    settings: dict[str, Any]

    @property
    def input_schema(self) -> InputSchema:
        return DOCUMENTS

    def empty(self) -> DocumentTable:
        return DocumentTable(self.settings)

    def count(self, batch: Batch) -> DocumentTable:
        if isinstance(batch.X, Mapping):  # iterating would give its keys
            raise TypeError("The documents are a dict. Pass its values, and its keys as the ids.")
        counts = TermCounts.of(self.analyzer, batch.X, batch.n_threads)
        return DocumentTable(self.settings, counts, batch.row_ids)


def checked_ids(given: Any) -> list[Any]:
    """One id or a column of ids, as a list of only `str` or only `int`."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        given = [given]
    to_list = getattr(given, "to_pylist", None) or getattr(given, "tolist", None)
    ids = to_list() if to_list else list(given)
    kinds = set(map(type, ids))
    if all(issubclass(kind, str) for kind in kinds):
        return ids if kinds == {str} else list(map(str.__str__, ids))
    if all(issubclass(kind, Integral) for kind in kinds) and bool not in kinds:
        ids = ids if kinds == {int} else list(map(int, ids))
        if min(ids) >= -(2**63) and max(ids) < 2**63:
            return ids
    raise ValueError(
        "The ids must be all strings, or all integers that fit int64, and none may be missing; "
        f"got {' and '.join(sorted(kind.__name__ for kind in kinds))}. Convert them to strings."
    )


def _numbered(ids: Collection[Id], first_row: int) -> dict[Id, int]:
    row_of = dict(zip(ids, range(first_row, first_row + len(ids)), strict=True))
    if len(row_of) < len(ids):
        repeated = next(id for row, id in enumerate(ids, first_row) if row_of[id] != row)
        raise ValueError(f"The id {repeated!r} is repeated. Give each document an id of its own.")
    return row_of


def _are_text(ids: Iterable[Id]) -> bool:
    return isinstance(next(iter(ids), None), str)


def _next_id(ids: Collection[Any]) -> int:
    return 0 if _are_text(ids) else max(ids, default=-1) + 1
