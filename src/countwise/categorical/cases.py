"""Rows with the same key and training split are one case, whose features are worked out once."""

from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.tables.exact import LOOK_AHEAD

_RUN = 512


class Cases(NamedTuple):
    keys: Array
    splits: Array


def all_cases(n_keys: int, n_splits: int) -> Cases:
    return Cases(*np.divmod(np.arange(n_keys * n_splits, dtype=np.int32), n_splits))


def among_all_cases(codes: Array, split_of: Array, n_splits: int) -> Array:
    """The place of each row in `all_cases`."""
    return codes if n_splits == 1 else codes * n_splits + split_of


def cases_of(codes: Array, split_of: Array, n_keys: int, n_splits: int) -> tuple[Cases, Array]:
    """The cases that some rows need, and the place of each row among them."""
    if n_splits == 1 or 8 * n_keys * n_splits < len(codes):  # nearly all are needed
        return all_cases(n_keys, n_splits), among_all_cases(codes, split_of, n_splits)
    known = np.zeros((n_keys, n_splits), np.int32)
    case_of, keys, splits = np.empty((3, len(codes)), np.int32)
    n_cases = _find_cases(codes, split_of, known, case_of, keys, splits)
    return Cases(keys[:n_cases], splits[:n_cases]), case_of


@kernel
def _find_cases(
    codes: Array, split_of: Array, known: Array, case_of: Array, keys: Array, splits: Array
) -> int:
    """Number the distinct pairs of key and split, and list them. `known` starts as zeros."""
    n_cases = 0
    for row in range(len(codes)):
        if row + LOOK_AHEAD < len(codes):
            prefetch(known, codes[row + LOOK_AHEAD] * known.shape[1])
        key, split = codes[row], split_of[row]
        keys[at(n_cases)], splits[at(n_cases)] = key, split
        # Whether a case is new is hard to predict, so this loop does not branch on it.
        seen = known[at(key), at(split)]
        n_cases += seen == 0
        known[at(key), at(split)] = number = n_cases if seen == 0 else seen
        case_of[row] = number - 1
    return n_cases


@kernel
def copy_features(features: Array, case_of: Array, out: Array) -> None:
    """`out[:] = features[case_of].T`, in runs of rows whose cases stay in cache."""
    for start in range(0, len(case_of), _RUN):
        cases = case_of[start : start + _RUN]
        for column in range(features.shape[1]):
            target = out[column, start : start + _RUN]
            for i in range(len(cases)):
                target[i] = features[at(cases[i]), column]
