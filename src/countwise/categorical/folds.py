"""The splits of cross fitting: by class, group or hash, by a splitter, or in time order."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from countwise.columns.codes import encode
from countwise.columns.labels import one_column
from countwise.core.arrays import Array, frozen, inverse
from countwise.kernels.hashing import hashes_of, mix, uniform
from countwise.kernels.jit import at, kernel

MAX_FOLDS = 1000


class Folds(NamedTuple):
    of_row: Array
    n_folds: int
    # The rows that each fold learns from, as masks; None if those are all the other folds.
    train_masks: list[Array] | None = None


class Timeline(NamedTuple):
    """The rows of moment m are `order[bounds[m] : bounds[m + 1]]`."""

    order: Array
    bounds: Array
    moment_of: Array


def stratified_folds(slots: Array, n_folds: int, seed: int) -> Folds:
    """Random folds with equal shares of each class, however few rows it has."""
    sizes = np.bincount(slots)
    ends = np.cumsum(sizes)
    # Deal the rows round the folds, class after class, and note only how many each fold gets.
    dealt = (ends[:, None] + np.arange(n_folds - 1, -1, -1)) // n_folds
    places = np.diff(dealt, axis=0, prepend=0)
    folds = np.empty(len(slots), np.int32)
    _draw_places(slots, places.cumsum(axis=1), seed, folds)
    return Folds(folds, n_folds)


@kernel
def _draw_places(slots: Array, left: Array, seed: int, folds: Array) -> None:
    """Give each row one of the places that its class has left, all equally likely.

    `left[slot, fold]` is the number of places in this fold and the earlier ones.
    """
    n_folds = left.shape[1]
    for row in range(len(slots)):
        of_class, fold = left[at(slots[row])], 0
        n_places = of_class[at(n_folds - 1)]
        ticket = min(int(uniform(mix(row, seed)) * n_places), n_places - 1)
        for candidate in range(n_folds):
            is_later = ticket >= of_class[candidate]
            of_class[candidate] -= not is_later
            fold += is_later
        folds[row] = fold


def group_folds(groups: Any, n_rows: int, n_folds: int, seed: int) -> Folds:
    """Random folds that keep each group together and have equal numbers of groups."""
    codes, keys = encode(one_column(groups, "groups", n_rows))
    hashes = hashes_of(keys, seed)
    unused = np.bincount(codes, minlength=keys.size) == 0
    if keys.size - unused.sum() < 2:
        raise ValueError("All rows are in one group, so no row has another fold to learn from.")
    return Folds((inverse(np.lexsort((hashes, unused))) % n_folds)[codes], n_folds)


def hashed_folds(row_ids: Array, n_folds: int, seed: int) -> Array:
    """Each row's fold from its id alone, for rows that are never all in one place."""
    folds = np.empty(len(row_ids), np.int32)
    _hash_folds(frozen(np.ascontiguousarray(row_ids, np.int64)), int(n_folds), int(seed), folds)
    return folds


@kernel
def _hash_folds(row_ids: Array, n_folds: int, seed: int, folds: Array) -> None:
    for row in range(len(folds)):
        folds[row] = mix(row_ids[row], seed) % n_folds


def listed_folds(splits: Iterable[tuple[Any, Any]], n_rows: int, groups: Any) -> Folds:
    """Folds from (train, test) pairs, whose test sets must hold each row once."""
    group_of = None if groups is None else encode(one_column(groups, "groups", n_rows)).codes
    of_row = np.zeros(n_rows, np.int32)
    tested = np.zeros(n_rows, np.int64)
    train_masks, complements = [], True
    for fold, (train, test) in enumerate(splits):
        if fold == MAX_FOLDS:
            raise ValueError(f"cv has more than {MAX_FOLDS:,} splits. Five are usually enough.")
        learns_from, members = _mask(train, n_rows), _mask(test, n_rows)
        if (learns_from & members).any():
            raise ValueError(f"Split {fold} of cv trains on its own test rows, which leaks labels.")
        if group_of is not None and np.isin(group_of[members], group_of[learns_from]).any():
            raise ValueError(
                f"Split {fold} of cv has rows of one group on both sides. Use a splitter for "
                "groups, such as GroupKFold, or a number of folds."
            )
        of_row[members] = fold
        tested += members
        train_masks.append(learns_from)
        complements &= bool((learns_from | members).all())
    if (tested != 1).any():
        row = np.argmax(tested != 1)
        raise ValueError(
            f"Each row must be in exactly one test set of cv, and row {row} is in {tested[row]}. "
            'For rows in time order, use cv="ordered" and pass times.'
        )
    if complements and len(train_masks) == n_rows:
        raise ValueError(
            "cv leaves one row out at a time, which reveals each row's label in its counts. "
            "Use a few folds, as cv=5 does."
        )
    return Folds(of_row, len(train_masks), None if complements else train_masks)


def _mask(rows: Any, n_rows: int) -> Array:
    mask = np.zeros(n_rows, bool)
    try:
        mask[np.asarray(rows) if len(rows) else []] = True
    except IndexError as error:
        raise ValueError(f"A split in cv does not fit the {n_rows:,} rows of X: {error}.") from None
    return mask


def timeline(times: Any, n_rows: int) -> Timeline:
    if times is None:
        raise ValueError(
            'cv="ordered" needs the time of each row: fit_transform(X, y, times=...). '
            "If the rows are already in order, pass times=range(len(X))."
        )
    ticks = _ticks(one_column(times, "times", n_rows))
    order = np.argsort(ticks, kind="stable")
    in_order = ticks[order]
    is_first = np.concatenate([[True], in_order[1:] != in_order[:-1]])
    moment_of = (np.cumsum(is_first, dtype=np.int32) - 1)[inverse(order)]
    return Timeline(order, np.append(np.flatnonzero(is_first), n_rows), moment_of)


def _ticks(times: Any) -> Array:
    """Times as values that NumPy sorts."""
    refusal = "times must be numbers or dates, not text: parse them first, as with pd.to_datetime."
    try:
        array = pa.array(times, from_pandas=True) if isinstance(times, np.ndarray) else times
    except pa.ArrowException:
        raise ValueError(refusal) from None
    missing = array.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if missing.any():
        raise ValueError(f"times is missing in row {np.argmax(missing)}.")
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_temporal, pa.types.is_decimal)
    if not any(is_kind(array.type) for is_kind in kinds):
        raise ValueError(refusal)
    return np.asarray(array.to_numpy(zero_copy_only=False))
