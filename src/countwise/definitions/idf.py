"""How much a term's rarity weighs. Of n documents, df hold the term."""

import numpy as np

from countwise.core.arrays import Array


def idf(df: Array, n: float, smooth: bool) -> Array:
    """`ln(n / df) + 1`. Smoothing adds one document that holds every term.

    >>> idf(np.array([1, 5]), 5, smooth=True).round(3)
    array([2.099, 1.   ])
    """
    return np.log((n + smooth) / (df + smooth)) + 1


def bm25_idf(df: Array, n: float) -> Array:
    """Lucene's variant, which is never negative."""
    return np.log1p((n - df + 0.5) / (df + 0.5))
