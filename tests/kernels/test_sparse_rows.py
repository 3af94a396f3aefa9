from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from countwise.core.arrays import Scratch, offsets_of
from countwise.kernels.sparse_rows import NO_COLUMN, Rows, arrange


def entries(rows):
    pairs = list(zip(rows.columns.tolist(), rows.counts.tolist(), strict=True))
    return [pairs[start:end] for start, end in pairwise(rows.bounds)]


def added_up(row):
    totals = Counter()
    for column, count in row:
        totals[column] += count
    return sorted(item for item in totals.items() if item[0] != NO_COLUMN)


@pytest.mark.parametrize("n_columns", [1, 2, 2**11, 2**21 - 1, 2**21, 2**30, 2**31 - 1])
@pytest.mark.parametrize(("n_rows", "longest"), [(1, 0), (9000, 1), (300, 60), (4, 9000)])
@pytest.mark.parametrize("counts", [(1, 1), (-1, 1), (-1000, 1000)])
def test_arranging_equals_a_sorted_counter(n_columns, n_rows, longest, counts):
    rng = np.random.default_rng(n_columns)
    bounds = offsets_of(rng.integers(0, longest + 1, n_rows))
    choices = np.array([NO_COLUMN, 0, n_columns - 1, *rng.integers(0, n_columns, 200)], np.int32)
    counts = rng.integers(*counts, bounds[-1], np.int32, endpoint=True)
    rows = Rows(bounds, rng.choice(choices, bounds[-1]), counts)
    expected = list(map(added_up, entries(rows)))
    arrange(rows, rows, n_columns, Scratch())
    assert entries(rows) == expected
