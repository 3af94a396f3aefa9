"""Features as lines of a label and `index:value` pairs."""

from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.io.write.rows import Rows, slices


def write_svmlight(
    file: IO[bytes], batches: Iterable[Rows], first_index: int, weights: IO[bytes] | None
) -> None:
    """The lines have no place for a weight, so those go to a file of their own, one a line."""
    for rows in batches:
        whole = rows.features.to_csr()
        count, numbers = whole.shape[0], rows.label_numbers
        labels = np.zeros(count) if numbers is None else np.asarray(numbers, np.float64)
        for part in slices(count, 4 * whole.nnz / max(count, 1)):
            matrix = whole[part].sorted_indices()
            matrix.eliminate_zeros()
            pairs = _joined(" ", _text(matrix.indices + first_index), ":", _text(matrix.data))
            lists = pa.LargeListArray.from_arrays(pa.array(matrix.indptr, pa.int64()), pairs)
            _write_lines(
                file,
                _joined(
                    _text(labels[part]), pc.binary_join(lists, pa.scalar("", pa.large_string()))
                ),
            )
        if weights is not None:
            _write_lines(weights, _text(rows.weights).fill_null("nan"))


def _text(values: Any) -> pa.Array:
    return pa.array(values).cast(pa.large_string())


def _joined(*parts: pa.Array | str) -> pa.Array:
    arguments = [pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in parts]
    return pc.binary_join_element_wise(*arguments, pa.scalar("", pa.large_string()))


def _write_lines(file: IO[bytes], lines: pa.Array) -> None:
    whole = pa.LargeListArray.from_arrays([0, len(lines)], _joined(lines, "\n"))
    file.write(pc.binary_join(whole, pa.scalar("", pa.large_string()))[0].as_buffer())
