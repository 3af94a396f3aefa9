"""From rows to a table of counts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from typing_extensions import Self

from countwise.core.locking import Step
from countwise.protocol.batch import Batch, InputSchema
from countwise.protocol.table import (
    Change,
    Section,
    Table,
)


class Spec(ABC):
    """What is counted, and how. It never changes, and it travels to Spark's workers."""

    @property
    @abstractmethod
    def input_schema(self) -> InputSchema: ...

    @abstractmethod
    def empty(self) -> Table: ...

    @abstractmethod
    def count(self, batch: Batch) -> Table:
        """A new table of these rows alone. Every check of the rows happens here."""

    def addition(self, batch: Batch) -> Callable[[Any], None]:
        """What adds rows to a table that began as `empty()`. Either step may refuse the rows.

        Nobody else sees that table yet, so a spec may count straight into it. The first step needs
        no table, so it can run while earlier rows are being added.
        """
        piece = self.count(batch)
        return lambda table: table.add(piece, Change("update"))


class NoCounts(Table):
    """It lets an estimator that learns nothing go wherever the others go."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self.own_settings = settings

    @property
    def settings(self) -> dict[str, Any]:
        return self.own_settings

    @property
    def n_rows(self) -> float:
        return 0

    def sections(self) -> list[Section]:
        return []

    def _stage_counts(self, other: Self, change: Change, keeper: Self | None) -> list[Step]:
        return []


@dataclass(frozen=True)
class NothingToCount(Spec):
    settings: dict[str, Any]
    wanted: InputSchema

    @property
    def input_schema(self) -> InputSchema:
        return self.wanted

    def empty(self) -> NoCounts:
        return NoCounts(self.settings)

    def count(self, batch: Batch) -> NoCounts:
        return self.empty()
