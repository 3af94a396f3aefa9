"""Out-of-fold features for rows that are never all in one place: streamed files and Spark.

It takes two passes. The first counts each row into the layer of its fold, and the second describes
it from the other layers. A row's fold is a hash of its id, so both passes agree on it.
"""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from countwise.categorical.derive.describer import Describer, Training
from countwise.categorical.featurizer import CountFeaturizer
from countwise.categorical.read.folds import hashed_folds
from countwise.columns.codes import encode
from countwise.columns.labels import read_weights
from countwise.core.arrays import Array
from countwise.kernels.hashing import hashes_of


def ids_of(column: Any) -> Array:
    """An integer id for each value of a column. Values with the same key get the same id."""
    codes, keys = encode(column)
    return hashes_of(keys, 0)[codes]


class FoldedCounter:
    """Holds up to `cv` times the counts of the featurizer that it ends as."""

    def __init__(self, template: CountFeaturizer) -> None:
        template._check_params()
        if not isinstance(template.cv, Integral | None):
            raise ValueError(
                f"cv={template.cv!r} needs all rows in memory. For rows in batches, cv is a number "
                "of folds."
            )
        self.counter: CountFeaturizer = clone(template)
        self._n_folds, self._seed = int(template.cv or 1), template._seed()
        self._describer: Describer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_describer": None}

    def count(self, X: Any, y: Any, sample_weight: Any, fold_ids: Array) -> None:
        """Rows with the same entry in `fold_ids` share a fold."""
        layers = hashed_folds(fold_ids, self._n_folds, self._seed)
        self.counter._add(X, y, sample_weight, layers=layers, n_layers=self._n_folds)

    def describe(self, X: Any, sample_weight: Any, fold_ids: Array, row_ids: Array) -> Array:
        """The features of rows that were counted. `row_ids` seed their noise."""
        in_folds = self._n_folds > 1
        if self._describer is None:
            visible = np.eye(self._n_folds, dtype=bool) != in_folds
            whole = np.ones(self._n_folds, bool)
            self._describer = self.counter._describer_of(self.counter._table, visible, whole)
        rows = self.counter._rows(X)
        training = Training(
            hashed_folds(fold_ids, self._n_folds, self._seed),
            (read_weights(sample_weight, rows.size) > 0) & in_folds,
            self.counter._noise(row_ids, self._seed),
        )
        return self._describer.describe(rows, training)

    def whole(self) -> CountFeaturizer:
        """The featurizer of all the rows."""
        return self.counter._with_table(self.counter._table.collapsed(np.ones(self._n_folds, bool)))
