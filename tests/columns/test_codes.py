import numpy as np
import pandas as pd
import pytest

from countwise.columns.codes import encode
from countwise.definitions.keys import key_of


def keys_by_row(column):
    codes, keys = encode(column)
    return keys.take(codes).to_bytes()


@pytest.mark.parametrize("odd", ["plain", "7.0", "é", None, np.nan, 7, "\ud800"])
def test_one_odd_object_among_many_strings(odd):
    values = [f"v{i % 999}" for i in range(20_000)]
    values[12_345] = odd
    expected = list(map(key_of, values))
    assert keys_by_row(values) == keys_by_row(np.array(values, object)) == expected


def test_a_few_rows_of_many_categories():
    column = pd.Series([*map(str, range(500)), None, "7.0", "7"], dtype="category")[495:]
    assert keys_by_row(column) == list(map(key_of, column))
    assert encode(column).keys.size <= len(column)
