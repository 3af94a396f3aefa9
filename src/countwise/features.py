"""A batch of features whose dense columns stay dense until something asks for one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # it loads `sparse` on first use, which a job without text never reaches

from countwise.core.arrays import Array


@dataclass(frozen=True)
class Csr:
    """The arrays of a CSR matrix with sorted rows. Writing them out needs no import of SciPy's."""

    data: Array
    indices: Array
    indptr: Array
    n_columns: int

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> "Csr":
        return cls(np.zeros(0), np.zeros(0, np.int32), np.zeros(n_rows + 1, np.int32), n_columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def __getitem__(self, rows: slice) -> Any:
        return self.tocsr()[rows]

    def toarray(self) -> Array:
        return self.tocsr().toarray()

    def tocsr(self) -> Any:
        arrays = self.data, self.indices, self.indptr
        matrix = scipy.sparse.csr_matrix(arrays, shape=self.shape)
        matrix.data, matrix.indices, matrix.indptr = arrays  # SciPy may change a width
        matrix.has_canonical_format = True
        return matrix


@dataclass(frozen=True)
class Features:
    """Blocks of columns side by side: first CSR matrices, then NumPy arrays, which stay dense."""

    blocks: Sequence[Any]

    @classmethod
    def empty(cls, n_sparse: int, n_dense: int) -> "Features":
        sparse = [Csr.empty(0, n_sparse)] if n_sparse else []
        return cls([*sparse, np.empty((0, n_dense))])

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks[0].shape[0], sum(block.shape[1] for block in self.blocks)

    def __getitem__(self, rows: slice) -> "Features":
        return Features([block[rows] for block in self.blocks])

    def sparse_part(self) -> Any:
        sparse = Features([block for block in self.blocks if is_sparse(block)])
        return sparse.to_csr().astype(self._dtype(), copy=False)

    def columns(self, dense_only: bool = False) -> list[Array]:
        """One contiguous array for each column, all of one type."""
        blocks = [block for block in self.blocks if not (dense_only and is_sparse(block))]
        arrays = (block.toarray() if is_sparse(block) else block for block in blocks)
        return [c for array in arrays for c in np.ascontiguousarray(array.T, self._dtype())]

    def to_csr(self) -> Any:
        sparse = [b.tocsr() if is_sparse(b) else _as_csr(b) for b in self.blocks]
        return scipy.sparse.csr_matrix(
            sparse[0] if len(sparse) == 1 else scipy.sparse.hstack(sparse, format="csr")
        )

    def entries(self) -> Any:
        """`to_csr`, for a reader of just its arrays."""
        is_ready = len(self.blocks) == 1 and is_sparse(self.blocks[0])
        return self.blocks[0] if is_ready else self.to_csr()

    def to_array(self) -> Array:
        """Dense blocks as one array, laid out by column as they are."""
        return np.concatenate([block.T for block in self.blocks]).T

    def _dtype(self) -> np.dtype[Any]:
        return np.result_type(*(block.dtype for block in self.blocks))


def is_sparse(block: Any) -> bool:
    return not isinstance(block, np.ndarray)


def _as_csr(dense: Array) -> Any:
    """Several times faster than SciPy's conversion, which goes by way of coordinates."""
    n_rows, width = dense.shape
    columns = np.tile(np.arange(width, dtype=np.int32), n_rows)
    matrix = scipy.sparse.csr_matrix(
        (dense.flatten(), columns, np.arange(n_rows + 1) * width), dense.shape
    )
    matrix.eliminate_zeros()
    return matrix
