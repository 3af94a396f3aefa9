"""Training features for rows that come in batches, in time order."""

from dataclasses import replace

from countwise.columns.times import just_before
from countwise.core.arrays import Array
from countwise.history.derive.describer import HistoryDescriber
from countwise.history.plan import HistoryPlan
from countwise.protocol import Batch


class InOrder:
    """Counts each batch again, describes it, and folds what no later row can need.

    A label is never known before its event, so later batches hold nothing that this one sees.
    Memory is bounded by the longest window and the number of keys.
    """

    def __init__(self, plan: HistoryPlan, describer: HistoryDescriber) -> None:
        self._plan = replace(plan, schema=plan.schema._replace(keep=None))
        self._describer, self._table = describer, self._plan.empty()

    def describe(self, batch: Batch, priors: Array | None = None) -> Array:
        events, table = self._plan.read(batch), self._table
        latest = table.history.latest
        if events.size and latest is not None and events.times[events.by_time[0]] < latest:
            raise ValueError("The rows are no longer in time order: they changed while being read.")
        table.add(self._plan.table_of(events, batch))
        features = self._describer.describe(table, events, priors)
        if (latest := table.history.latest) is not None:
            table.history = table.history.kept_after(just_before(latest) - self._describer.reach)
        return features
