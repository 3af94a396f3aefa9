"""Training features for a TableFeaturizer whose rows come in batches."""

import copy
from typing import Any

import scipy.sparse as sp
from sklearn.base import clone

from countwise.categorical.folded import FoldedCounter
from countwise.core.arrays import Array
from countwise.table import TableFeaturizer, frame_of, side_by_side


class TwoPasses:
    """`fit_transform` in pieces: `count` every batch, and then `describe` every batch."""

    def __init__(self, template: TableFeaturizer) -> None:
        self.table: TableFeaturizer = clone(template)
        self.table.vectorizers_, counter = template._new_parts()
        self.table.counter_ = None  # the folded counter stands in for it
        self.folded = None if counter is None else FoldedCounter(counter)

    def count(self, batch: Any, fold_ids: Array) -> None:
        frame = frame_of(batch)
        for name, vectorizer in self.table.vectorizers_.items():
            vectorizer.partial_fit(frame.column(name))
        if self.folded is not None:
            X, y, weights = self.table._labelled(frame, self.folded.counter, None, None)
            self.folded.count(X, y, weights, fold_ids)

    def describe(self, batch: Any, fold_ids: Array, row_ids: Array) -> sp.csr_matrix:
        frame = frame_of(batch)
        blocks = self.table._text_blocks(batch)
        if self.folded is not None:
            X, _, weights = self.table._labelled(frame, self.folded.counter, None, None)
            blocks.append(self.folded.describe(X, weights, fold_ids, row_ids))
        return side_by_side(blocks)

    def fitted(self) -> TableFeaturizer:
        """The featurizer of all the rows that were counted."""
        table = copy.copy(self.table)
        table.counter_ = None if self.folded is None else self.folded.whole()
        return table
