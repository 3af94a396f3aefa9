"""Arrays and hash indexes that grow without a pause hold what plain ones would."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from countwise import HistoryFeaturizer
from countwise.history.growth import extended
from countwise.history.hash_index import HashIndex


def test_an_array_keeps_its_rows_and_gets_zeros():
    array, size = np.zeros((0, 3), np.int32), 0
    for wanted in (1, 70, 30_000, 30_001, 500_000):
        array = extended(array, wanted)
        assert_array_equal(array[:size, 1], np.arange(size))
        assert len(array) >= wanted and not array[size:].any()
        array[:wanted, 1], size = np.arange(wanted), wanted


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_large_array_grows_in_place_and_is_not_shared_with_a_child():
    array = extended(np.zeros(0), 100_000)
    assert np.shares_memory(array, extended(array, 1_000_000))
    assert not np.shares_memory(array, extended(array[:9], 1_000_000))
    if not (child := os.fork()):
        array[0] = 1
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0 and array[0] == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_hash_index_numbers_pairs_as_a_dict_does(seed):
    rng, index, numbers = np.random.default_rng(seed), HashIndex(), {}
    for size in rng.choice([1, 1, 1, 2, 9, 3000], 3000, p=[0.3, 0.3, 0.3, 0.05, 0.047, 0.003]):
        pairs = rng.integers(0, 300, (size, 2))
        expected = [numbers.setdefault(pair, len(numbers)) for pair in map(tuple, pairs.tolist())]
        assert index.add(pairs).tolist() == expected
    assert_array_equal(index.find(np.array([*numbers, (-1, 0)])), [*range(len(numbers)), -1])


def test_single_events_outgrow_every_array():
    n, rng = 40_000, np.random.default_rng(0)
    X = {"tx": np.arange(n), "card": rng.zipf(1.5, n), "at": np.arange(n) - rng.integers(0, 9, n)}
    X |= {"amount": rng.integers(0, 10 ** (np.arange(n) // 4000 + 1)) / 100, "y": X["tx"] % 2}
    params = {"time": "at", "id": "tx", "label": "y", "label_delay": 5, "classes": [0, 1]}
    params |= {"values": "amount", "windows": [99], "features": ["std", "max", "log_odds"]}
    history = HistoryFeaturizer("card", **params)
    for cells in zip(*(column.tolist() for column in X.values()), strict=True):
        row = dict(zip(X, cells, strict=True))
        history.partial_fit_one(row).transform_one(row)
    assert_array_equal(history.as_of(X), HistoryFeaturizer("card", **params).fit_transform(X))
