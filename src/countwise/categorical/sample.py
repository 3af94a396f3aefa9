"""The sample that bins and crosses are chosen from, and the choice of automatic bins."""

import warnings
from functools import cached_property, reduce
from typing import Any

import numpy as np

from countwise.categorical.residuals import Codes, Residuals
from countwise.columns.bins import as_numbers, binned, find_category
from countwise.columns.codes import Encoded, encode
from countwise.columns.key_sets import about_column
from countwise.columns.labels import Labelling, Target, read_weights
from countwise.columns.sampling import taken
from countwise.core.arrays import Array
from countwise.definitions.bins import Edges, quantile_edges
from countwise.definitions.dates import ORDERS, moment_of
from countwise.definitions.keys import value_of
from countwise.definitions.tokenizer import split_unspaced_words
from countwise.kernels.hashing import hashes_of, mixed
from countwise.protocol import Batch

SAMPLE_ROWS = 200_000
_ROWS_TO_JUDGE = 200
_FEWEST_BINS, _MOST_BINS = 4, 64


class Sample:
    """A driver's sample, without the rows of weight 0."""

    def __init__(self, batch: Batch, labelling: Labelling, seed: int) -> None:
        self._batch, self._labelling, self._seed = batch, labelling, seed
        self._rows = np.flatnonzero(read_weights(batch.weights, len(batch.weights)))
        self.size = len(self._rows)

    def column(self, name: str) -> Any:
        return taken(self._batch.X[name], self._rows)

    def numbers(self, name: str, is_typed: bool) -> Array | None:
        """A column of measurements, or None if any row, even of weight 0, holds a category."""
        is_measured = find_category(self._batch.X[name], is_typed) is None
        return as_numbers(self.column(name)) if is_measured else None

    def shuffled(self, columns: list[Encoded]) -> tuple[list[Codes], Residuals]:
        """These columns and the labels, in an order that does not depend on how the rows came."""
        contents = [hashes_of(keys, 0)[codes] for codes, keys in columns]
        ids = None if self._batch.fold_ids is None else np.asarray(self._batch.fold_ids)[self._rows]
        order, target, groups = shuffled(contents, self._target, ids, self._seed)
        return [Codes(c[order], keys.size) for c, keys in columns], Residuals(target, groups)

    @cached_property
    def _target(self) -> Target:
        _, y, weights, *_ = self._batch
        target = self._labelling.read(y, weights, len(weights))
        return target._replace(outcomes=target.outcomes.take(self._rows))


def shuffled(
    contents: list[Array], target: Target, groups: Array | None, seed: int
) -> tuple[Array, Target, Array]:
    """A random order that depends only on what the rows hold, and their labels and groups in it.

    Each of `contents` has an integer for each row's value. The rows of a group stay together.
    """
    slots, weights, values = target.outcomes
    content, places = reduce(mixed, contents, slots.astype(np.int64)), np.arange(len(slots))
    order = np.lexsort((values if len(values) else slots, weights, content))
    order = order[np.argsort(mixed(places, seed))]
    if groups is not None and len(np.unique(groups)) < len(groups):
        order = order[np.argsort(mixed(groups, seed)[order], kind="stable")]
        places = mixed(groups, seed)[order]
    return order, target._replace(outcomes=target.outcomes.take(order)), places


def warn_unless_category(name: str, column: Any) -> None:
    """Point to automatic roles if a column holds free text or timestamps that seldom repeat."""
    if len(column) < _ROWS_TO_JUDGE:
        return
    with about_column(name):
        codes, keys = encode(
            taken(column, np.arange(0, len(column), len(column) // _ROWS_TO_JUDGE))
        )
    texts = list(filter(None, map(value_of, keys.take(codes).to_bytes())))
    if len(set(texts)) < max(0.9 * len(texts), _ROWS_TO_JUDGE / 10):
        return
    if all(moment_of(text, ORDERS[0]) or moment_of(text, ORDERS[1]) for text in texts[:10]):
        what = "timestamps"
    elif np.mean([len(split_unspaced_words(1, True, False, text[:200])) for text in texts]) >= 6:
        what = "free text"
    else:
        return
    warnings.warn(
        f"The column {name!r} holds {what}, and counting it as a category tells next to nothing. "
        "TableFeaturizer(), or a command with no columns listed, gives each column its role.",
        stacklevel=2,
    )


def automatic_edges(sample: Sample, numbers: Array) -> Edges | None:
    """The edges for a column of the sample, or None for codes that only look like numbers.

    In doubt, fractions are measurements and whole numbers are codes.
    """
    n_bins = int(np.clip(round(sample.size ** (1 / 3)), _FEWEST_BINS, _MOST_BINS))
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if len(distinct) <= n_bins:
        return None
    edges = quantile_edges(numbers, n_bins)
    ranks = np.unique(numbers, return_inverse=True)[1]
    (coarse, exact), residuals = sample.shuffled([binned(numbers, edges), encode(ranks)])
    if (distinct % 1).any():
        of_values = residuals.gain(exact)
        return (
            None
            if of_values.is_significant and of_values.share > residuals.gain(coarse).share
            else edges
        )
    if not residuals.gain(coarse).is_significant:
        return None
    residuals.learn(coarse)
    return None if residuals.gain(exact).is_significant else edges
