"""Naive Bayes scores: the weight of a term, and how the weights of its terms describe a document.

Each term counts once in a document. A term that no counted document had is unknown, and is left
out of the scores.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from countwise.core.arrays import Array
from countwise.core.messages import Message, Setting
from countwise.definitions.keys import key_of, value_of
from countwise.definitions.log_odds import class_name

_MOST_CLASSES_WITH_MAX = 32


def text_of(document: Any) -> str:
    """Any single value as trimmed text. A missing one is empty."""
    return (value_of(key_of(document)) or "").strip()


def prefixes(lengths: Sequence[int], text: str) -> list[str]:
    """
    >>> prefixes((1, 3), "94016"), prefixes((2, 9), "AB-1")
    (['9', '94', '940'], ['AB', 'AB-', 'AB-1'])
    """
    return [text[:n] for n in range(lengths[0], min(lengths[1], len(text)) + 1)]


def term_weights(stats: Array, totals: Array, is_numeric: bool, smoothing: float) -> Array:
    """A row for each score and a column for each term, from a row of statistics for each term.

    With classes, a weight is the log of observed over expected: the documents of the class that
    have the term, over how many would if the term told nothing. Both get `smoothing` more. Two
    classes give one score, the difference. With a numeric target, the weight is how far the
    smoothed mean of the term's documents lies above the overall mean.

    >>> term_weights(np.array([[0.0, 4, 4]]), np.array([50.0, 50, 100]), False, 2).round(3)
    array([[1.099]])
    """
    if is_numeric:
        sizes, sums = stats[:, 0], stats[:, 1]
        return ((sums - sizes * totals[1] / (totals[0] or 1)) / (sizes + smoothing))[None]
    observed, of_classes = stats[:, :-1].T, totals[:-1]
    shares = of_classes[:, None] / (of_classes.sum() or 1)
    order: Any = "C" if len(shares) < 8 else "F"  # NumPy is slow along a short axis
    observed = np.asarray(observed, order="C" if order == "C" else None)
    expected = np.multiply(shares, observed.sum(axis=0), order=order)
    expected += smoothing
    weights = np.log(np.divide(observed + smoothing, expected, out=expected), out=expected)
    return weights[1:] - weights[:1] if len(weights) == 2 else weights


def score_names(classes: Sequence[Any] | None) -> list[str]:
    """
    >>> score_names(["bad", "good"])
    ['Class001_Score', 'Class001_Max', 'Class001_Min', 'Terms', 'Known']
    """
    if classes is not None and len(classes) < 2:
        raise ValueError(
            Message(
                "Term scores need two classes. Count more rows, or declare them all with ",
                Setting("classes"),
                ".",
            )
        )
    numbers = [1] if classes is None or len(classes) == 2 else range(len(classes))
    stems = [""] if classes is None else [f"{class_name(number)}_" for number in numbers]
    summaries = ("Score", "Max", "Min")[: n_summaries(len(stems))]
    return [*(stem + name for name in summaries for stem in stems), "Terms", "Known"]


def document_scores(weights: Array, n_terms: int) -> Array:
    """The features of one document, given the weights of those of its terms that are known.

    Naive Bayes would keep their plain sum, but terms overlap, so a long text would be far too sure.

    >>> document_scores(np.array([[1.0, 2, 2, 3]]), 5).tolist()
    [4.0, 3.0, 1.0, 5.0, 0.8]
    """
    n_scores, n_known = weights.shape
    if not n_known:
        weights = np.zeros((n_scores, 1))
    summaries = (
        weights.sum(axis=1) / np.sqrt(n_known or 1),
        weights.max(axis=1),
        weights.min(axis=1),
    )
    sizes = n_terms, n_known / (n_terms or 1)
    return np.concatenate([*summaries[: n_summaries(n_scores)], sizes])


def n_summaries(n_scores: int) -> int:
    """How many of the sum, the highest and the lowest weight each class gets."""
    return 3 if n_scores == 1 else 2 if n_scores <= _MOST_CLASSES_WITH_MAX else 1
