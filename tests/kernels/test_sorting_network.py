import numpy as np
from numba import njit

from countwise.kernels.sorting_network import LANES, LAST_KEY, network_sort


@njit
def sort(keys, size):
    network_sort(keys, size)


def test_every_size():
    rng = np.random.default_rng(0)
    for size in [*range(300), 1023, 1024, 1025, 5000]:
        for most in (2, LAST_KEY):
            keys = np.full(-(-size // LANES) * LANES, LAST_KEY, np.uint32)
            keys[:size] = rng.integers(0, most, size)
            expected = sorted(keys.tolist())
            sort(keys, size)
            assert keys.tolist() == expected
