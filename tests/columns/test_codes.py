import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from countwise.columns.codes import encode, encode_with
from countwise.definitions.keys import NORMALIZE, key_of
from countwise.kernels.key_table import KeyTable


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


@pytest.mark.parametrize("strip", [False, True, NORMALIZE])
@pytest.mark.parametrize("grows", [True, False])
def test_a_table_as_the_dictionary_gives_the_same_keys(strip, grows):
    rng, odd = random.Random(0), [None, "", " a1", "7.0", "7", "True", "e\u0301", "é", "a\u00a0b"]
    known = KeyTable.of(encode(["a1", "7", "é"], strip).keys)
    for _ in range(200):
        pool = [f"a{rng.randrange(300)}", "a1", *rng.sample(odd, rng.randrange(3))]
        chunks = [rng.choices(pool, k=rng.randrange(5)) for _ in range(3)]
        column = pa.chunked_array(chunks, pa.string())
        found, expected = encode_with(known, grows, column, strip), encode(column, strip)
        assert (
            found.keys.take(found.codes).to_bytes() == expected.keys.take(expected.codes).to_bytes()
        )
    assert (len(known) > 3) == grows
