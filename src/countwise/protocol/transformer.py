"""From a table and rows to features, or to findings about the rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from countwise.core.arrays import Array
from countwise.core.findings import Finding
from countwise.features import Features
from countwise.protocol.batch import Batch, InputSchema


class Records(NamedTuple):
    """Rows, or notes about them, on their way through a ShufflePlan."""

    # [stage, record]: in each stage, the records of a group meet in one task. After the stages come
    # the groups of the copies, for each stage that has them.
    groups: Array
    times: Array  # integers, by which a task's records are sorted
    carried: Array  # [record, number]: what the stage before gave
    is_note: Any = None  # marks the notes and copies among those that a runner gets


class ShufflePlan(ABC):
    """Point-in-time features in stages, for a driver that can shuffle and sort the rows."""

    @property
    @abstractmethod
    def n_stages(self) -> int: ...

    @abstractmethod
    def dealt(self, batch: Batch) -> list[Records]:
        """The records of the rows, and perhaps of notes, which only the first stage gets."""

    @abstractmethod
    def has_copies(self, stage: int) -> bool:
        """Whether a stage also gets a copy of each row, as a note in another group."""

    @abstractmethod
    def is_grouped(self, stage: int) -> bool:
        """Whether a task needs one group after another, and a time's rows before its notes."""

    @abstractmethod
    def runner(self, stage: int) -> Callable[[Batch, Records], Array]:
        """For one task: from its next records, with this stage's groups, to what they carry on."""


class Transformer(NamedTuple):
    """From rows to features: first the sparse columns, then the dense ones."""

    input_schema: InputSchema
    transform_batch: Callable[[Batch], Any]
    n_sparse: int = 0
    n_dense: int = 0
    gives_csr: bool = True  # a table may give either. If False, always a NumPy array
    holds_labels: bool = False  # so a row that was counted would see its own
    shuffle_plan: ShufflePlan | None = None  # for training rows that are not in time order
    dtype: Any = "float64"  # of a NumPy array
    transform_parts: Callable[[Batch], Features] | None = None  # if joining them is work to spare

    def features(self, batch: Batch) -> Features:
        """`transform_batch`, without putting dense columns into a sparse matrix."""
        if self.transform_parts is None:
            return Features([self.transform_batch(batch)])
        return self.transform_parts(batch)


class DriftMonitor(Protocol):
    """Compares new rows with the counted ones. It needs no labels, and changes no table."""

    @property
    def input_schema(self) -> InputSchema: ...

    def add(self, batch: Batch) -> None: ...

    def findings(self) -> list[Finding]: ...
