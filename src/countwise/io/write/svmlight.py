"""Features as lines of a label and `index:value` pairs."""

from collections.abc import Iterable
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.core.arrays import Array
from countwise.core.threads import map_threads, thread_count
from countwise.io.write.rows import Rows, slices


def write_svmlight(
    file: IO[bytes], batches: Iterable[Rows], first_index: int, weights: IO[bytes] | None
) -> None:
    """The lines have no place for a weight, so those go to a file of their own, one a line."""
    for rows in batches:
        whole = rows.features.to_csr()
        count, numbers = whole.shape[0], rows.label_numbers
        labels = np.zeros(count) if numbers is None else np.asarray(numbers, np.float64)
        parts = slices(count, 16 * whole.nnz / max(count, 1))
        runs = ((whole[part], labels[part]) for part in parts)
        file.writelines(map_threads(partial(_as_lines, first_index), runs, thread_count(-1)))
        if weights is not None:
            weights.write(_ended(_text(rows.weights).fill_null("nan")))


def _as_lines(first_index: int, run: tuple[Any, Array]) -> pa.Buffer:
    matrix, labels = run[0].sorted_indices(), run[1]
    matrix.eliminate_zeros()
    pairs = _joined(" ", _text(matrix.indices + first_index), ":", _text(matrix.data))
    return _ended(_joined(_text(labels), _runs_joined(matrix.indptr, pairs)))


def _text(values: Any) -> pa.Array:
    return pa.array(values).cast(pa.large_string())


def _joined(*parts: pa.Array | str) -> pa.Array:
    arguments = [pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in parts]
    return pc.binary_join_element_wise(*arguments, pa.scalar("", pa.large_string()))


def _runs_joined(bounds: Any, texts: pa.Array) -> pa.Array:
    runs = pa.LargeListArray.from_arrays(pa.array(bounds, pa.int64()), texts)
    return pc.binary_join(runs, pa.scalar("", pa.large_string()))


def _ended(lines: pa.Array) -> pa.Buffer:
    return _runs_joined([0, len(lines)], _joined(lines, "\n"))[0].as_buffer()
