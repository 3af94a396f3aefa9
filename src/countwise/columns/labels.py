"""Labels and weights, checked and put into the form that is counted.

Every cell of a table holds the same statistics. With classes they are the weight of each class,
and with a numeric target the weight, the weighted sum and the weighted sum of squares. The number
of rows comes last.
"""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from countwise.columns.codes import encode
from countwise.columns.frames import Frame, as_arrow, as_objects
from countwise.core.arrays import Array, frozen
from countwise.core.messages import Message, Setting
from countwise.definitions.classes import (
    MAX_CLASSES,
    joined_classes,
    positions,
    refuse_mixed_truths,
    refuse_to_guess,
    sorted_classes,
    typed_classes,
)
from countwise.definitions.keys import MISSING, key_of
from countwise.kernels.jit import at, kernel, step

LARGEST_TARGET = 1e40  # of a weight or target, so that weighted sums of squares fit a model file


class Outcomes(NamedTuple):
    """What each row adds to a cell."""

    slots: Array  # the class of each row; 0 for a numeric target
    weights: Array
    values: Array  # the numeric target; empty with classes

    @classmethod
    def of(cls, *arrays: Array) -> "Outcomes":
        """Read-only whatever their source, so that kernels are compiled for them once."""
        return cls(*(frozen(np.ascontiguousarray(array)) for array in arrays))

    def take(self, rows: Array | slice) -> "Outcomes":
        values = self.values[rows] if len(self.values) else self.values
        return Outcomes.of(self.slots[rows], self.weights[rows], values)


class Target(NamedTuple):
    classes: list[Any] | None  # sorted; None for a numeric target
    outcomes: Outcomes


def statistics_per_cell(classes: Sequence[Any] | None) -> int:
    return 4 if classes is None else len(classes) + 1


@step
def count_row(stats: Array, outcomes: Outcomes, row: int) -> None:
    weight = outcomes.weights[at(row)]
    stats[at(outcomes.slots[at(row)])] += weight
    if len(outcomes.values):
        value = outcomes.values[at(row)]
        stats[1] += weight * value
        stats[2] += weight * value * value
    stats[at(len(stats) - 1)] += weight > 0


class Labelling(NamedTuple):
    """How labels are to be read."""

    target_type: str = "auto"  # or "classes", or "numeric"
    classes: list[Any] | None = None  # sorted; if given, other labels are refused
    typed: bool = True  # False if a label may be text only for having been in a file
    known: Sequence[Any] = ()  # classes that were counted before, and raise no doubt

    @classmethod
    def of(cls, target_type: str, classes: Any, typed: bool = True) -> "Labelling":
        """From an estimator's parameters."""
        if classes is None:
            return cls(target_type, None, typed)
        if target_type == "numeric":
            raise ValueError(
                Message(
                    Setting("classes"), " cannot go with ", Setting("target_type", "numeric"), "."
                )
            )
        return cls("classes", sorted_classes(classes), typed)

    def settled(self, distinct_labels: Any) -> "Labelling":
        """The labelling that gives every batch the classes that these labels have."""
        classes = self.read(distinct_labels, None, len(distinct_labels)).classes
        return Labelling("numeric" if classes is None else "classes", classes, self.typed)

    def read(self, y: Any, sample_weight: Any, n_rows: int) -> Target:
        """Read labels by position."""
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        labels, weights = one_column(y, "y", n_rows), read_weights(sample_weight, n_rows)
        guessing = self.target_type == "auto"
        if self.target_type == "numeric" or (guessing and self.typed and _has_fractions(labels)):
            slots = np.zeros(n_rows, np.int32)
            return Target(None, Outcomes.of(slots, weights, numbers(labels, "y")))
        codes, used, found = _distinct_labels(labels, weights)
        if guessing and not set(map(key_of, found)) <= set(map(key_of, self.known)):
            refuse_to_guess(sorted_classes(found[:MAX_CLASSES]), self.typed)
        classes = self._classes_of(found)
        slots = np.zeros(used.max(initial=0) + 1, np.int32)
        slots[used] = positions(found, classes)
        return Target(classes, Outcomes.of(slots.take(codes, mode="clip"), weights, np.empty(0)))

    def joined(self, ours: list[Any], read: list[Any], held: list[Any] | None) -> list[Any]:
        """A table's classes and those that were read, with the checks that one batch gets."""
        classes = joined_classes(ours, read, held)
        if self.target_type == "auto" and len(classes) > max(len(ours), len(read)):
            refuse_to_guess(classes, self.typed)
        return classes

    def with_types(self, classes: list[Any]) -> list[Any]:
        """Classes from a file are integers if they all can be, and else stay text."""
        if self.typed:
            return classes
        return typed_classes([str(label) if type(label) is int else label for label in classes])

    def _classes_of(self, found: list[Any]) -> list[Any]:
        if self.classes is not None:
            return self.classes
        if len(found) > MAX_CLASSES and all(isinstance(label, Real) for label in found):
            raise ValueError(
                Message(
                    f"y holds {len(found):,} distinct numbers and at most {MAX_CLASSES:,} classes "
                    "can be counted. Pass ",
                    Setting("target_type", "numeric"),
                    " for a smoothed mean.",
                )
            )
        classes = sorted_classes(found)
        refuse_mixed_truths(classes)
        return classes


def one_column(values: Any, name: str, n_rows: int) -> Any:
    """`values` as an Arrow or NumPy array with one entry for each row."""
    frame = Frame.of(values)
    if frame is not None and len(frame.names) == 1:
        values = frame.column_at(0)
    column = None if getattr(values, "ndim", 1) != 1 else as_arrow(values)
    if column is None:
        values = as_objects(values)
        column = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if name == "y" and column.shape[1:] == (1,):
            column = column[:, 0]
        if column.ndim != 1:
            raise ValueError(
                f"{name} should be a 1d array, with one value for each row; its shape is "
                f"{column.shape}."
            )
    if len(column) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows:,} rows "
            f"and {name} has {len(column):,}."
        )
    return column


def numbers(column: Any, name: str) -> Array:
    if _is_temporal(column):
        raise ValueError(
            f"{name} holds times or durations, which have no unit as numbers. Convert them first, "
            "as with .dt.total_seconds()."
        )
    try:
        values = np.array(column, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None
    bad = np.flatnonzero(~(np.abs(values) < LARGEST_TARGET))
    if len(bad):
        raise ValueError(f"{name} contains NaN, infinity or a value too large, in row {bad[0]}.")
    return values


def _is_temporal(column: Any) -> bool:
    if not isinstance(column, np.ndarray):
        return pa.types.is_temporal(getattr(column.type, "value_type", column.type))
    kinds = set(map(type, column)) if column.dtype == object else {column.dtype.type}
    return bool(kinds & {np.datetime64, np.timedelta64})


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = numbers(one_column(sample_weight, "sample_weight", n_rows), "sample_weight")
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative in row {np.argmax(weights < 0)}.")
    return weights


def _has_fractions(labels: Any) -> bool:
    if isinstance(labels, np.ndarray):
        fractional = float | np.floating | Decimal
        return any(isinstance(label, fractional) and float(label) % 1 > 0 for label in labels)
    if not (pa.types.is_floating(labels.type) or pa.types.is_decimal(labels.type)):
        return False
    values = np.array(labels, np.float64)
    return bool((values > np.floor(values)).any())


def _distinct_labels(labels: Any, weights: Array) -> tuple[Array, Array, list[Any]]:
    """Each row's code, the codes in use, and their labels. A row of weight 0 brings no class."""
    try:
        codes, keys = encode(labels)
    except (ValueError, TypeError) as error:
        raise type(error)(f"y holds a value that cannot be a label. {error}") from None
    example = np.full(keys.size, -1)
    _find_examples(codes, weights, example)
    used = np.flatnonzero(example >= 0)
    rows = example[used]
    found = list(labels[rows]) if isinstance(labels, np.ndarray) else labels.take(rows).to_pylist()
    for code, label in zip(used, found, strict=True):
        if key_of(label) == MISSING:
            row = np.argmax((codes == code) & (weights > 0))
            raise ValueError(f"y contains NaN or None in row {row}: drop the rows without a label.")
        if label in (np.inf, -np.inf):
            raise ValueError("y contains infinity.")
    return codes, used, found


@kernel
def _find_examples(codes: Array, weights: Array, example: Array) -> None:
    """For each code, the last row that has it and is counted."""
    for row in range(len(codes)):
        if weights[row]:
            example[at(codes[row])] = row
