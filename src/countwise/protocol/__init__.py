"""What memory, files and Spark need of a featurizer, whichever it is.

    plan = estimator.plan(survey)         # what to count
    table = plan.empty()
    for batch in batches:
        table.add(plan.count(batch))      # count a piece, and merge
    model = estimator.with_table(table)
    features = model.describer().describe(batch)

`Estimator` has the calls on the left. `passes.py` has the loops.
"""

from countwise.protocol.batch import Batch, Reads, Role, Survey, Target
from countwise.protocol.describer import Describer, Records, Relay, Watch
from countwise.protocol.plan import NoCounts, NothingToCount, Plan
from countwise.protocol.table import (
    FORGET,
    Change,
    Hold,
    Part,
    Section,
    Table,
    forgotten,
    labels_of,
    never_counted,
    part_of,
    require_same,
    scaled_rows,
)

__all__ = [
    "FORGET",
    "Batch",
    "Change",
    "Describer",
    "Hold",
    "NoCounts",
    "NothingToCount",
    "Part",
    "Plan",
    "Reads",
    "Records",
    "Relay",
    "Role",
    "Section",
    "Survey",
    "Table",
    "Target",
    "Watch",
    "forgotten",
    "labels_of",
    "never_counted",
    "part_of",
    "require_same",
    "scaled_rows",
]
