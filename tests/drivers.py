"""The smallest driver of the protocol: a pandas frame, cut into pieces."""

import numpy as np
import scipy.sparse as sp

from countwise import passes
from countwise.columns.frames import holds_lists
from countwise.columns.sampling import sample_of
from countwise.estimators.base import estimator_of, unfitted_model_of
from countwise.protocol import Batch


def fit(estimator, rows):
    """The estimator that a driver of batches fits."""
    return estimator_of(passes.fit(unfitted_model_of(estimator), rows))


def fit_transform(estimator, rows):
    model, transformer = passes.fit_transform(unfitted_model_of(estimator), rows)
    return estimator_of(model), transformer


class Pieces:
    labels_are_typed = True

    def __init__(self, frame, cuts, label=None, text=None):
        self.frame, self.label, self.text = frame, label, text
        self.pieces = np.split(np.arange(len(frame)), cuts)
        self.columns = [name for name in frame.columns if name != label]

    def labels(self):
        return self.frame[self.label].drop_duplicates()

    def in_order(self, time):
        return self.frame[time].is_monotonic_increasing

    def holds_lists(self, name):
        return holds_lists(self.frame[name])

    def sample(self, input_schema, n, seed):
        return sample_of(self.batches(input_schema), list(input_schema.columns), n, seed)

    def count(self, spec):
        table = spec.empty()
        for batch in self.batches(spec.input_schema):
            spec.addition(batch)(table)
        return table

    def batches(self, input_schema):
        for rows in self.pieces:
            piece = self.frame.iloc[rows]
            X = piece[self.text] if input_schema.documents else piece[list(input_schema.columns)]
            y = piece[self.label] if input_schema.target else None
            yield Batch(X, y, fold_ids=rows, row_ids=rows)

    def described(self, transformer):
        blocks = [
            sp.csr_matrix(transformer.transform_batch(b))
            for b in self.batches(transformer.input_schema)
        ]
        return sp.vstack(blocks).toarray()
