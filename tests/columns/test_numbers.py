"""Whole columns of numbers get the keys that their values get one by one."""

import numpy as np
import pyarrow as pa
import pytest

from countwise.columns.codes import encode
from countwise.definitions.keys import key_of


def assert_keys(column, values):
    codes, keys = encode(column)
    keys = keys.to_bytes()
    assert len(set(keys)) == len(keys)
    assert [keys[code] for code in codes] == [key_of(value) for value in values]


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_integers(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    values = rng.choice(rng.integers(limits.min, limits.max, 9000, dtype), 20_000)
    values[:3] = limits.min, limits.max, 0
    assert_keys(values, values)
    assert_keys(values[::3], values[::3])
    with_null = pa.chunked_array([values[:9], pa.nulls(1, pa.from_numpy_dtype(dtype)), values[9:]])
    assert_keys(with_null, with_null.to_pylist())


@pytest.mark.parametrize(("dtype", "digits"), [(np.float32, 7), (np.float64, 15)])
def test_floats(dtype, digits):
    rng = np.random.default_rng(0)
    any_size = rng.uniform(-1, 1, 9000) * 10.0 ** rng.integers(-9, digits + 1, 9000)
    # Halves of halves can lie exactly between two shortest spellings.
    ties = rng.integers(2**22, 2 ** (3 * digits + 3), 9000) / 2.0 ** rng.integers(1, 24, 9000)
    edges = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-3, 1e-4, 1e-40, 7, 1e7]
    values = np.concatenate([any_size, any_size.round(2), any_size.round(), ties, edges])
    values = values.astype(dtype)
    assert_keys(values, values)
    assert_keys(pa.array(values).dictionary_encode(), values)
    assert_keys(pa.array([1.5, None], pa.from_numpy_dtype(dtype)), [1.5, None])


def test_no_numbers():
    assert_keys(np.empty(0), [])
    assert_keys(np.empty(0, int), [])
