"""Numbers as categories: where the edges lie, and the key of each bin.

A bin holds its lower edge and not its upper one. The outer bins have no end. Quantile edges are
values of the column, so it matters that 1.4 as a float32, 1.39999998, is in the bin of 1.4.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from countwise.core.arrays import Array
from countwise.definitions.keys import MISSING, from_utf8, key_of
from countwise.definitions.numbers import NO_NUMBER
from countwise.definitions.spellings import is_widened

Edges = tuple[float, ...]

MAX_BINS = 10_000


def quantile_edges(numbers: Array, n_bins: int) -> Edges:
    """Edges for bins of equal size. Equal numbers stay together, so there may be fewer bins.

    >>> quantile_edges(np.arange(8.0), 4), quantile_edges(np.array([0, 0, 0, 0, 0, 0, 5, 9.5]), 4)
    ((2.0, 4.0, 6.0), (5.0,))
    """
    values, sizes = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) <= 1:
        return ()
    below = np.cumsum(sizes) - sizes
    places = np.searchsorted(below * n_bins, np.arange(1, n_bins) * sizes.sum())
    return as_edges(values[np.minimum(places, len(values) - 1)].tolist())


def as_edges(numbers: Iterable[float]) -> Edges:
    """The outer bins are endless as it is, so an infinite edge adds nothing.

    >>> as_edges([-math.inf, 0.5, float(np.float32(1.4))])
    (0.5, 1.4)
    """
    return tuple(sorted({_as_typed(edge) + 0.0 for edge in numbers if math.isfinite(edge)}))


def _as_typed(number: float) -> float:
    return float(str(np.float32(number))) if is_widened(number) else number


def narrow_twins(edges: Edges) -> list[float]:
    """For each edge and one more: the float32 that stands for it, if that lies below; else NaN."""
    return [*map(_narrow_twin, edges), math.nan]


def _narrow_twin(edge: float) -> float:
    twin = float(np.float32(edge)) if edge % 1 else edge
    return twin if twin < edge == _as_typed(twin) else math.nan


def bin_keys(edges: Edges) -> list[bytes]:
    """The key of each bin, and then that of a missing number.

    >>> bin_keys((0.5, 10.0))[:-1]
    [b'[-inf, 0.5)', b'[0.5, 10)', b'[10, inf)']
    """
    ends = map(edge_text, (-math.inf, *edges, math.inf))
    return [*(f"[{low}, {high})".encode() for low, high in pairwise(ends)), MISSING]


def edge_text(edge: float) -> str:
    return repr(edge).removesuffix(".0")


class Binner:
    """From one value of a column to the key of its bin."""

    def __init__(self, name: str, edges: Edges) -> None:
        self._name, self._edges, self._keys = name, edges, bin_keys(edges)
        self._twins = narrow_twins(edges)

    def key_of(self, value: Any) -> bytes:
        try:
            number = one_number(value)
        except (ValueError, TypeError) as error:
            raise type(error)(f"Column {self._name!r}: {error}") from None
        place = bisect_right(self._edges, number)
        return MISSING if math.isnan(number) else self._keys[place + (number == self._twins[place])]


def number_of(key: bytes) -> float:
    """The number that a key spells, or NaN if it says that there is none."""
    text = "" if key == MISSING else from_utf8(key).strip()
    if NO_NUMBER.fullmatch(text):
        return math.nan
    try:
        return float(text.replace("\N{MINUS SIGN}", "-").replace("_", "?"))
    except ValueError:
        raise ValueError(
            f"{text!r:.60} is not a plain number, so it has no bin. A column that was given bins, "
            "by name or automatically, takes only numbers and empty cells."
        ) from None


def one_number(value: Any) -> float:
    return float(value) if isinstance(value, float | np.float32) else number_of(key_of(value))
