"""What a key's windows held at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from countwise.columns.sources import columns_of, source_name
from countwise.columns.times import just_after
from countwise.core.listing import Listing
from countwise.core.names import listing
from countwise.history.count.history_table import HistoryTable
from countwise.history.derive.describer import HistoryDescriber
from countwise.history.derive.features import Span, Statistic
from countwise.history.read.event import require_row


def explanation(
    table: HistoryTable, describer: HistoryDescriber, row: Mapping[Any, Any]
) -> Listing:
    """One line for each key and window, with the features that do not depend on the row itself."""
    schema, history, given = table.schema, table.history, dict(require_row(row))
    named = [i for i, source in enumerate(schema.sources) if set(source) <= set(given)]
    columns = columns_of(schema.sources)
    if not named:
        raise ValueError(f"Name a key to explain. The history has {listing(columns)}.")
    if history.clock is None or history.latest is None:
        raise ValueError("The history has no events to explain.")
    now = just_after(history.latest)
    cells = dict.fromkeys([*columns, *schema.values]) | given
    event = table.event(cells, history.clock, None if schema.time in given else now)
    values = describer.describe_event(history, event, np.nan).reshape(len(schema.sources), -1)
    features = describer.layout.features
    spans: list[Span | None] = [*describer.layout.spans] or [None]
    shown = [f for f in features if f.statistic != Statistic.RATIO and f.span in (spans[0], None)]
    place = {(feature.stem, feature.span): i for i, feature in enumerate(features)}
    lines = []
    for i in named:
        source = schema.sources[i]
        key = given[source[0]] if len(source) == 1 else tuple(given[name] for name in source)
        for span in spans:
            numbers = [values[i, place[f.stem, f.span and span]].item() for f in shown]
            lines.append([source_name(source), _plain(key), span.name if span else "", *numbers])
    return Listing(["column", "value", "window", *(feature.stem for feature in shown)], lines)


def _plain(key: Any) -> Any:
    return key if key is None or isinstance(key, str | tuple) else str(key)
