"""Fitting on rows that are never all in one place. Files and Spark both come here."""

from typing import Protocol, TypeVar

from countwise.model import AnyModel
from countwise.protocol import DataSource, Spec, Table, Transformer

_Model = TypeVar("_Model", bound=AnyModel)


class Driver(DataSource, Protocol):
    def count(self, spec: Spec) -> Table:
        """The table of all its rows."""


def fit(model: _Model, rows: Driver) -> _Model:
    """A fitted model with these parameters."""
    return _fitted(model, rows, training=False)[0]


def fit_transform(model: _Model, rows: Driver) -> tuple[_Model, Transformer]:
    """The first pass: a fitted model, and the transformer of the same rows for the second pass."""
    model, table = _fitted(model, rows, training=True)
    return model, model.transformer(training=table)


def _fitted(model: _Model, rows: Driver, training: bool) -> tuple[_Model, Table]:
    table = rows.count(model.spec(rows, training=training))
    model = model.with_table(table)
    model.require_columns()
    return model, table
