"""The k largest dot products of sparse rows, without the whole product of their matrices."""

import threading
from typing import Any, NamedTuple

import numpy as np
import scipy

from countwise.core.arrays import Array, offsets_of
from countwise.core.params import N_JOBS, NONE, integer, number
from countwise.core.threads import map_threads, thread_count
from countwise.search import max_score
from countwise.search.max_score import ALL_ROWS, OTHER_ROWS, WINDOW, Heap, Matrix, Plan, Workspace

_K, _THRESHOLD = integer(1) | NONE, number(0) | NONE
_QUERIES_PER_TASK = 64
_SPARE_HITS = 4096


class Hits(NamedTuple):
    """The rows that some queries found, end to end and each query's best first."""

    sizes: Array  # by query
    rows: Array
    scores: Array


def as_matrix(bounds: Array, columns: Array, values: Array) -> Matrix:
    """The arrays of a CSR matrix, in the one form that the kernels are compiled for."""
    typed = (bounds, np.int64), (columns, np.int32), (values, np.float64)
    return Matrix(*(np.require(array, dtype, ["C", "A", "W"]) for array, dtype in typed))


class InvertedIndex:
    """The rows of a matrix, ready to be searched by any number of threads."""

    def __init__(self, matrix: Matrix, n_columns: int) -> None:
        self.matrix, self.n_rows = matrix, len(matrix.bounds) - 1
        sizes, largest = np.zeros(n_columns, np.int64), np.zeros(n_columns)
        largest_norm = max_score.measure_columns(matrix, sizes, largest)
        is_dense = sizes > max_score.DENSE_SHARE * self.n_rows
        starts = offsets_of(np.where(is_dense, 0, sizes))
        self._postings = max_score.Postings(
            largest=largest,
            starts=starts,
            rows=np.empty(starts[-1], np.int32),
            impacts=np.empty(starts[-1], np.uint8),
            dense_starts=np.where(is_dense, (np.cumsum(is_dense) - 1) * self.n_rows, -1),
            dense=np.zeros(is_dense.sum() * self.n_rows, np.uint8),
            largest_norm=largest_norm,
        )
        max_score.fill_postings(matrix, self._postings, starts.copy())
        self._per_thread = threading.local()

    def search(
        self,
        queries: Matrix,
        k: int | None,
        threshold: float | None,
        n_threads: int,
        among: int = ALL_ROWS,
    ) -> Hits:
        """Each query's k best rows, of those that score above 0 and at least the threshold."""
        _K.check("k", k)
        _THRESHOLD.check("threshold", threshold)
        n_queries, most = len(queries.bounds) - 1, min(int(k or self.n_rows), self.n_rows) or 1
        wanted = among, most, float(threshold or 0)
        if n_queries <= 1:
            return self._answer(queries, 0, n_queries, *wanted)

        def answer_all(start: int) -> list[Hits]:
            end, found = min(start + _QUERIES_PER_TASK, n_queries), []
            while start < end:
                found.append(self._answer(queries, start, end, *wanted))
                start += len(found[-1].sizes)
            return found

        tasks = map_threads(answer_all, range(0, n_queries, _QUERIES_PER_TASK), n_threads)
        pieces = (hits for task in tasks for hits in task)
        return Hits(*map(np.concatenate, zip(*pieces, strict=True)))

    def _answer(
        self, queries: Matrix, start: int, end: int, among: int, k: int, threshold: float
    ) -> Hits:
        """The hits of as many of these queries as fit into one buffer, and of at least one."""
        sizes, hits = (
            np.empty(end - start, np.int64),
            _heap(min(k * (end - start), k + _SPARE_HITS)),
        )
        index, work = self._postings, self._workspace()
        n_answered, n_hits = max_score.search_rows(
            self.matrix, index, queries, start, among, k, threshold, work, sizes, hits
        )
        return Hits(sizes[:n_answered], hits.items[:n_hits].copy(), hits.scores[:n_hits].copy())

    def _workspace(self) -> Workspace:
        """This thread's buffers. They are kept, since making them takes longer than a query."""
        if not hasattr(self._per_thread, "workspace"):
            size = len(self._postings.largest) + 1
            plan = Plan(_heap(size), np.empty(size, np.int64), np.empty(size), np.empty(size))
            query, ceilings = np.zeros(size), np.zeros(WINDOW, np.float32)
            touched, candidates = np.empty((2, WINDOW), np.int32)
            self._per_thread.workspace = Workspace(query, ceilings, touched, candidates, plan)
        return self._per_thread.workspace


def _heap(size: int) -> Heap:
    return Heap(np.empty(size), np.empty(size, np.int32))


def top_k(
    A: Any,
    B: Any = None,
    k: int | None = 5,
    threshold: float | None = None,
    *,
    n_jobs: int | None = -1,
) -> Any:
    """Find, for each row of A, the k rows of B with the largest dot product.

    For rows of unit length, as `TfidfVectorizer` gives them, these are the nearest neighbours by
    cosine similarity. The result is exact, and the whole product `A @ B.T` is never made. Only a
    product above zero is a match, so a row may have fewer than k. Of rows that tie, the first win.

    Parameters
    ----------
    A : sparse matrix or array of shape (n_queries, n_features)
        The rows to find matches for.
    B : sparse matrix or array of shape (n_rows, n_features), default=None
        The rows to choose from, not transposed. Without it, each row of A is matched with the
        other rows of A.
    k : int or None, default=5
        The most matches for a row. None keeps all that reach the threshold.
    threshold : float, default=None
        The lowest product that is a match. A high one makes the search faster.
    n_jobs : int, default=-1
        The number of threads, where -1 is all cores. The result does not depend on it.

    Returns
    -------
    CSR matrix of shape (n_queries, n_rows)
        The products of the matches. It is a CSR array if A is a sparse array, and holds float32
        if both A and B do, or else float64.

    Raises
    ------
    ValueError
        If A and B differ in width, or hold NaN or infinity.

    Examples
    --------
    >>> import countwise
    >>> countwise.top_k([[1, 1, 0]], [[1, 0, 0], [0, 0, 9], [2, 1, 0], [0, 1, 0]], k=2).toarray()
    array([[1., 0., 3., 0.]])
    """
    N_JOBS.check("n_jobs", n_jobs)
    left = _checked("A", A)
    right = left if B is None else _checked("B", B)
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"A has {left.shape[1]:,} columns and B has {right.shape[1]:,}. Make both with the "
            "same fitted vectorizer, and do not transpose B."
        )
    width, columns = left.shape[1], [left.indices, right.indices]
    if width > left.nnz + right.nnz:  # as after hashing: spend no memory on the empty columns
        used, places = np.unique(np.concatenate(columns), return_inverse=True)
        width, columns = len(used), np.split(places, [left.nnz])
    rows = as_matrix(right.indptr, columns[1], right.data)
    queries = rows if B is None else as_matrix(left.indptr, columns[0], left.data)
    among = OTHER_ROWS if B is None else ALL_ROWS
    hits = InvertedIndex(rows, width).search(queries, k, threshold, thread_count(n_jobs), among)
    scores = hits.scores.astype(np.float32) if left.dtype == right.dtype == "f4" else hits.scores
    cls = scipy.sparse.csr_array if isinstance(A, scipy.sparse.sparray) else scipy.sparse.csr_matrix
    result = cls((scores, hits.rows, offsets_of(hits.sizes)), (left.shape[0], right.shape[0]))
    result.sort_indices()
    return result


def _checked(name: str, given: Any) -> Any:
    """A canonical CSR matrix of finite numbers. The caller's matrix is left as it is."""
    given = given if scipy.sparse.issparse(given) else np.asarray(given)
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a matrix of real numbers with two dimensions; got {given.dtype} of "
            f"shape {given.shape}. For texts, use a vectorizer first, or SearchIndex."
        )
    matrix = scipy.sparse.csr_matrix(given, dtype=np.float32 if given.dtype == "f4" else np.float64)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if not float(max(matrix.data.max(initial=0), -matrix.data.min(initial=0))) < 1e140:
        raise ValueError(f"{name} holds NaN, infinity or a value too large to multiply.")
    return matrix
