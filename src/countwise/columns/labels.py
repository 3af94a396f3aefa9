"""Labels and weights, checked and put into the form that is counted.

Every cell of a table holds the same statistics. With classes they are the weight of each class,
and with a numeric target the weight, the weighted sum and the weighted sum of squares. The number
of rows comes last.
"""

import re
import warnings
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import column_or_1d

from countwise.columns.codes import encode
from countwise.columns.frames import Frame, as_arrow
from countwise.core.arrays import Array
from countwise.core.names import listing
from countwise.definitions.keys import MISSING, key_of, value_of
from countwise.kernels.jit import at, kernel, step

MAX_CLASSES = 1000
_LARGEST = 1e40  # of a weight or target, so that weighted sums of squares fit a model file
_NUMBER = re.compile(rb"-?[0-9]+(\.[0-9]+)?(e-[0-9]{1,3})?")
_INTEGER = re.compile(rb"0|-?[1-9][0-9]{0,17}")
_AMOUNT = re.compile(rb"[+-]?(0|[1-9][0-9]*)?([.,][0-9]+)*([eE][+-]?[0-9]+)?")  # but not 007
_CLASS_CODES = range(-1, 20)  # integers that nobody would take for amounts
_MOST_GUESSED_CLASSES = 100
_SAY_WHICH = (
    'Pass target_type="numeric" for a smoothed mean, or target_type="classes" to count each.'
)


class Outcomes(NamedTuple):
    """What each row adds to a cell."""

    slots: Array  # the class of each row; 0 for a numeric target
    weights: Array
    values: Array  # the numeric target; empty with classes


class Target(NamedTuple):
    classes: list[Any] | None  # sorted; None for a numeric target
    outcomes: Outcomes

    def among(self, classes: list[Any] | None) -> Outcomes:
        """The outcomes, with classes numbered as in this longer list."""
        if not self.classes or classes is None or len(classes) == len(self.classes):
            return self.outcomes
        return self.outcomes._replace(slots=positions(self.classes, classes)[self.outcomes.slots])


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


def sorted_classes(labels: Iterable[Any]) -> list[Any]:
    """The distinct labels: by size if all read as numbers, and otherwise by their text."""
    by_key: dict[bytes, Any] = {}
    for label in labels:
        plain = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
        key = key_of(plain)
        if isinstance(plain, Decimal) and _INTEGER.fullmatch(key):
            plain = int(key)
        by_key.setdefault(key, plain if isinstance(plain, str | int | float) else value_of(key))
    if MISSING in by_key:
        raise ValueError("A class cannot be None or NaN.")
    if len(by_key) > MAX_CLASSES:
        raise ValueError(
            f"There are {len(by_key):,} classes and at most {MAX_CLASSES:,} can be counted. "
            "Is the label column an id or an amount?"
        )
    keys = sorted(by_key)
    if all(map(_NUMBER.fullmatch, keys)):
        keys.sort(key=lambda key: Decimal(key.decode()))
    return [by_key[key] for key in keys]


def typed_classes(labels: list[Any]) -> list[Any]:
    """Labels that were read as text, as integers if that is what they all are."""
    keys = [key_of(label) for label in labels]
    return list(map(int, keys)) if all(map(_INTEGER.fullmatch, keys)) else labels


def plainly_classes(labels: list[Any]) -> bool:
    """Whether nobody would take these distinct labels, typed or read as text, for amounts."""
    keys = [key_of(label) for label in labels]
    if not all(map(_AMOUNT.fullmatch, keys)):
        return True
    whole = all(map(_INTEGER.fullmatch, keys))
    return whole and (len(keys) <= 2 or all(int(key) in _CLASS_CODES for key in keys))


def positions(labels: Sequence[Any], classes: Sequence[Any]) -> Array:
    """Where each label stands among the classes. Labels are matched as keys are."""
    by_key = {key_of(label): i for i, label in enumerate(classes)}
    unknown = [label for label in labels if key_of(label) not in by_key]
    if unknown:
        raise ValueError(
            f"The labels {listing(unknown, 5)} are not among the classes {listing(classes, 20)}."
        )
    return np.array([by_key[key_of(label)] for label in labels], np.int32)


def read_target(y: Any, sample_weight: Any, n_rows: int, target_type: str) -> Target:
    """Read labels by position. `target_type` is "classes", "numeric" or "auto"."""
    if y is None:
        raise ValueError("CountFeaturizer requires y to be passed, but the target y is None.")
    labels = one_column(y, "y", n_rows)
    weights = read_weights(sample_weight, n_rows)
    if target_type == "numeric" or (target_type == "auto" and _has_fractions(labels)):
        return Target(None, Outcomes(np.zeros(n_rows, np.int32), weights, numbers(labels, "y")))
    codes, classes = _distinct_labels(labels, weights)
    if target_type == "auto":
        refuse_to_guess(classes)
    return Target(classes, Outcomes(codes, weights, np.empty(0)))


def one_column(values: Any, name: str, n_rows: int) -> Any:
    """`values` as an Arrow or NumPy array with one entry for each row."""
    frame = Frame.of(values)
    if frame is not None and len(frame.names) == 1:
        values = frame.column_at(0)
    column = None if getattr(values, "ndim", 1) != 1 else as_arrow(values)
    if column is None:
        column = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if column.ndim != 1 and name == "y":
            column = column_or_1d(column, warn=True)
        elif column.ndim != 1:
            raise ValueError(
                f"{name} must have one value for each row; its shape is {column.shape}."
            )
    if len(column) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows:,} rows "
            f"and {name} has {len(column):,}."
        )
    return column


def numbers(column: Any, name: str) -> Array:
    try:
        values = np.array(column, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None
    bad = np.flatnonzero(~(np.abs(values) < _LARGEST))
    if len(bad):
        raise ValueError(f"{name} contains NaN, infinity or a value too large, in row {bad[0]}.")
    return values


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


def _distinct_labels(labels: Any, weights: Array) -> tuple[Array, list[Any]]:
    """Each row's class, and the sorted classes. A row of weight 0 brings no class with it."""
    codes, keys = encode(labels)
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
    if len(found) > MAX_CLASSES and all(isinstance(label, Real) for label in found):
        raise ValueError(
            f"y holds {len(found):,} distinct numbers and at most {MAX_CLASSES:,} classes can be "
            'counted. Pass target_type="numeric" for a smoothed mean.'
        )
    classes = sorted_classes(found)
    slots = np.zeros(keys.size, np.int32)
    slots[used] = positions(found, classes)
    return slots.take(codes), classes


@kernel
def _find_examples(codes: Array, weights: Array, example: Array) -> None:
    """For each code, the last row that has it and is counted."""
    for row in range(len(codes)):
        if weights[row]:
            example[at(codes[row])] = row


def refuse_to_guess(classes: list[Any]) -> None:
    """Whole numbers may be classes or amounts. Only the plain cases pass in silence."""
    if not all(isinstance(label, Real) for label in classes):
        return
    floats = any(isinstance(label, float) for label in classes)
    if floats and set(classes) <= {-1, 0, 1}:
        return
    if not floats and plainly_classes(classes):
        return
    doubt = f"y holds whole numbers ({listing(classes, 5)}) that could be classes or amounts."
    if floats or len(classes) > _MOST_GUESSED_CLASSES:
        raise ValueError(f"{doubt} {_SAY_WHICH}")
    warnings.warn(f"{doubt} They are counted as classes. {_SAY_WHICH}", stacklevel=2)
