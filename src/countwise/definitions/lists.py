"""Several values in a cell: which they are, and how their features become those of the row.

Each distinct value counts once. A cell without any counts as the missing value, and has the size 0.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from countwise.core.arrays import Array
from countwise.core.messages import Message, Setting
from countwise.definitions.keys import MISSING, is_missing
from countwise.definitions.log_odds import Feature

LISTS = (list, tuple, set, frozenset, np.ndarray)
_SUMMARIES = ("Avg", "Min", "Max")


def values_in(name: str, cell: Any, separator: str | None) -> Iterable[Any]:
    """
    >>> values_in("tags", "red| big|", "|"), values_in("tags", None, None)
    (['red', 'big', None], ())
    """
    if isinstance(cell, LISTS):
        return cell
    if is_missing(cell):
        return ()
    if separator is None:
        raise ValueError(
            Message(
                f"The column {name!r} was counted as lists, and holds the single value "
                f"{cell!r:.60}. Pass lists, or fit with ",
                Setting("separators"),
                " to split text.",
            )
        )
    if isinstance(cell, str):
        return [part.strip() or None for part in cell.split(separator)]
    return (cell,)


def keys_in(
    name: str, cell: Any, separator: str | None, key_of: Callable[[str, Any], bytes]
) -> list[bytes]:
    """The keys that a cell is counted under, in order."""
    keys = {
        key_of(name, value) for value in values_in(name, cell, separator) if not is_missing(value)
    }
    return sorted(keys - {MISSING}) or [MISSING]


def list_layout(features: list[Feature]) -> list[Feature]:
    """The output columns of a column of lists, given those of a single value."""
    each = [Feature(kind, f"{ending}_{how}") for kind, ending in features for how in _SUMMARIES]
    return [*each, Feature("size", "Size")]


def over_values(features: Array, starts: Array, is_empty: Any) -> Array:
    """From a column of features for each value to one for each row, whose values are adjacent.

    >>> over_values(np.array([[1.0, 3, 8]]), np.array([0, 2]), [False, True]).T.tolist()
    [[2.0, 1.0, 3.0, 2.0], [8.0, 8.0, 8.0, 0.0]]
    """
    sizes = np.diff(starts, append=features.shape[1])
    out = np.empty((len(_SUMMARIES) * len(features) + 1, len(starts)))
    for place, how in enumerate((np.add, np.minimum, np.maximum)):
        out[place:-1:3] = how.reduceat(features, starts, axis=1)
    out[0:-1:3] /= sizes
    out[-1] = sizes - is_empty
    return out


def of_one_cell(features: Array, keys: list[bytes]) -> Array:
    """`over_values` for one cell, given a row of features for each of its keys."""
    by_feature = np.ascontiguousarray(features.T)
    return over_values(by_feature, np.zeros(1, int), keys == [MISSING]).ravel()
