"""Rows on their way to a featurizer: what it asks for, and what a driver hands it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from countwise.core.arrays import Array

# An optional number or label may be missing. An optional time is that of a label, and may be
# missing, or its whole column absent, where the label is. "any" takes values of whatever type.
# A loose number is an optional one, and is also missing where a stray cell holds something else.
Role = Literal[
    "any",
    "loose number",
    "text",
    "key",
    "exact key",
    "list",
    "number",
    "optional number",
    "time",
    "optional time",
]


Target = Literal["label", "number", "optional label", "optional number"]


class InputSchema(NamedTuple):
    """What a driver puts into each batch."""

    columns: Mapping[str, Role]
    documents: bool = False  # X is one column of text, which the user names
    target: Target | None = None  # what y holds, if it is used
    classes: Sequence[Any] = ()  # the labels that are known already
    at_once: bool = False  # all rows must come in one batch
    id: str | None = None  # rows that repeat a value of this column are one event

    @property
    def needs_labels(self) -> bool:
        return self.target in ("label", "number")

    def among(self, names: Collection[str]) -> list[str]:
        """The columns to read from rows that have these."""
        return [n for n, role in self.columns.items() if role != "optional time" or n in names]


class Batch(NamedTuple):
    """Some rows, as an estimator's own methods take them."""

    X: Any
    y: Any = None
    weights: Any = None
    n_threads: int = 1
    # Training rows have these. Both passes must give a row the same ones.
    fold_ids: Array | None = None  # rows with the same id share a fold
    row_ids: Array | None = None  # they seed the noise
    times: Any = None
    groups: Any = None  # of rows in memory, in place of `fold_ids`
    shuffled: Array | None = None  # what the last stage of a ShufflePlan gave for these rows
    place_of: Callable[[int], str] | None = None  # a row's file and number, for a later message


class DataSource(Protocol):
    """What a driver can tell about its rows before they are counted."""

    @property
    def columns(self) -> Sequence[str]:
        """Those that may be features."""

    @property
    def labels_are_typed(self) -> bool:
        """False if a label or number may be text only for having been in a file."""

    def labels(self) -> Any:
        """A column of the distinct labels, if all pieces must agree on them at once; else None."""

    def in_order(self, time: str) -> bool:
        """Whether training rows will be transformed in the order of this column."""

    def holds_lists(self, name: str) -> bool:
        """Whether the cells of this column are lists."""

    def sample(self, input_schema: InputSchema, n: int, seed: int) -> Batch | None:
        """About n random rows, or all if there are no more, with their weights; None if none."""
